// PAWS and SuNCEt as the training loop sees them. Both are scored by soft nearest neighbours.
#pragma once

#include "objectives/paws.h"
#include "objectives/suncet.h"
#include "train/recipe.h"
#include "weights/model.h"

namespace tacit {

// A network that classifies an image by the labelled ones nearest to it.
struct NeighbourTask {
  Model model;
  bool use_pred;       // Scores compare z, and not h.
  Splits labelled;     // Empty for --fake.
  int64_t score_rows;  // Images at a time, on each rank.
};

// The shares that me-max pulls a step's classes towards, which sum to 1.
using StepPrior = std::function<std::vector<float>(int64_t step)>;

// Reads a stream of unlabelled images and then one of supports. `prior` may be empty.
std::unique_ptr<Learner> make_paws_learner(State& state, DType precision, const NeighbourTask& task,
                                           const PawsOptions& options, const OptimizerOptions& optimizer,
                                           StepPrior prior);

// Reads a stream of supports. Given `supervised_steps`, one of unlabelled images comes before it, for SimCLR's loss,
// and the supports' loss counts only in that many steps.
std::unique_ptr<Learner> make_suncet_learner(State& state, DType precision, const NeighbourTask& task,
                                             const SuncetOptions& options, const OptimizerOptions& optimizer,
                                             std::optional<int64_t> supervised_steps);

}  // namespace tacit
