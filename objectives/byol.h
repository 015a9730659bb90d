// BYOL (Grill et al. 2020): each view predicts the teacher's projection of the other. There are no negatives.
#pragma once

#include "objectives/momentum.h"

namespace tacit {

// The squared distances of both predictions from their targets, summed, as a mean over this rank's images.
Tensor byol_loss(const CrossedViews& views);

}  // namespace tacit
