// The one training loop.
#pragma once

#include "train/method.h"

namespace tacit {

inline constexpr double default_rank_timeout = 300;  // Seconds.
SettingSpec rank_timeout_setting();

// The method's own settings, and those that every method shares.
SettingSpecs training_settings(const Method& method);

// The method's recipe on data that is open, fitted into any --steps. Throws InputError.
Recipe fitted_recipe(const Method& method, Settings& settings, const Splits& data, Ranks ranks);
// Opens the data and resolves the method's recipe. All ranks call it together. Throws InputError.
Recipe resolve_recipe(const Method& method, Settings& settings, Communicator& world);

struct TrainingResult {
  int64_t step = 0;
  double loss = 0;          // At the last step.
  double images_per_s = 0;  // Of this launch, after its first step.
  std::filesystem::path checkpoint;
  Scores untrained_scores, scores;  // The first is of step 0, and empty for a resumed run.
  std::string verdict;              // By name; empty if there is none.
  int signal = 0;                   // What stopped the run early.
};

// Trains, or resumes if the run folder holds this run. All ranks call it together.
// Bad settings and data throw InputError before anything is written.
TrainingResult train(const Method& method, Settings& settings, Communicator& world, Observer& observer);

}  // namespace tacit
