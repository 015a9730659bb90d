// What TensorBoard shows beside the curves: a few images, and histograms of the weights and their gradients.
#pragma once

#include "run/tensorboard.h"
#include "train/recipe.h"

namespace tacit {

// At the first step, and then fifty times in a long run.
bool summaries_due(int64_t step, int64_t total_steps);

// The learner's pictures, or if there are none the first views that step `step` trained on. Six at most.
void log_pictures(EventLog& events, int64_t step, NamedArrays pictures, const std::vector<Stream>& streams,
                  uint64_t seed);

// Of each trained tensor, and of its gradient in the step just taken, which was multiplied by `loss_scale`.
void log_histograms(EventLog& events, int64_t step, Backend& backend, const State& state, double loss_scale);

}  // namespace tacit
