// SimCLR (Chen et al. 2020): each view must pick another view of its image from among the views of the other images.
#pragma once

#include "engine/graph.h"

namespace tacit {

struct SimclrLoss {
  Tensor loss, accuracy;  // Means over this rank's rows and their partners; accuracy is a share.
};

// NT-Xent. `projections` is [views * N, D]: the first views of this rank's images, then their second views, and so on.
// With more than two, every other view of an image is the partner in turn, and the rest of them do not compete.
SimclrLoss simclr_loss(const Tensor& projections, double temperature, int64_t views = 2);

}  // namespace tacit
