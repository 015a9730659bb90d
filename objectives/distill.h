// The losses by which a student learns what a frozen teacher gives for the same images.
#pragma once

#include "engine/ops.h"

namespace tacit {

// One minus the mean cosine between `guessed` and `taught`, both [N, D]. The mean of all ranks' `taught` is taken from
// it first, as what all images share tells none apart. So a student that knows nothing scores 1.
Tensor feature_loss(const Tensor& guessed, const Tensor& taught);

// Runs `head` on every place of the maps: [N, h, w, F] -> [N, h, w, D]
Tensor at_each_place(const Subnetwork& head, const Tensor& maps);

struct PatchLoss {
  Tensor loss;
  Tensor unexplained;  // The loss as a share of the variance of `taught`, which is what guessing its mean scores.
};
// The mean squared error from `taught` [N, H, W, D]. `guessed` [N, h, w, D] is resized bilinearly to that grid.
PatchLoss patch_loss(const Tensor& guessed, const Tensor& taught);

}  // namespace tacit
