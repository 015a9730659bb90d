// Stochastic depth (Huang et al. 2016): in training, each image skips some of a transformer's branches.
#pragma once

#include "engine/parameters.h"
#include "objectives/per_step.h"

namespace tacit {

struct DropPathOptions {
  double rate = 0;   // Of the last block, and below 1.
  int branches = 0;  // The trunk's.
  uint64_t seed = 0;
};

// For this rank's rows of `images`. An image's draws are keyed by the step and by its place in the batch of all ranks,
// so neither the ranks nor saving memory changes them.
Mode::DropPath draw_drop_path(const Tensor& images, const DropPathOptions& options, const PerStep& per_step);

}  // namespace tacit
