// SimCLR (Chen et al. 2020): each view must pick the other view of its image from among all views of the batch.
#pragma once

#include "engine/graph.h"

namespace tacit {

struct SimclrLoss {
  Tensor loss, accuracy;  // Means over this rank's rows; accuracy is a share.
};

// NT-Xent. `projections` is [2N, D]: the first views of this rank's images, and then their second views.
SimclrLoss simclr_loss(const Tensor& projections, double temperature);

}  // namespace tacit
