// What BYOL and MoCo v3 share: a student that predicts, from one view, how its moving average projects the other.
#pragma once

#include "objectives/neighbours.h"

namespace tacit {

// Each is this rank's [N, D], at unit length. Prediction i is of view i, and target i of the other view.
struct CrossedViews {
  std::array<Tensor, 2> predictions, targets;

  // How many directions the targets of all ranks take: 1 over the mean squared cosine of any two. A collapse gives 1.
  Tensor target_variety() const;
};

// Each view has a pass of its own through each network. The teacher leaves the running statistics to the student.
CrossedViews crossed_views(const EmbeddingNetwork& network, const Parameters& student, Parameters teacher,
                           int bn_groups, const std::vector<Tensor>& views);

}  // namespace tacit
