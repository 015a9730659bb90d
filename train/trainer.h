// Sets a run up, has loop.h take its steps, and scores it.
#pragma once

#include "evaluate/evaluation_result.h"
#include "run/watch_ranks.h"
#include "train/recipe.h"
#include "weights/start.h"

namespace tacit {

// The method's own settings, and those that every method shares.
SettingSpecs training_settings(const Trainable& method);

// --accumulate and --recompute.
MemorySaving memory_saving_of(Settings& settings);

// The method's recipe on data that is open, fitted into any --steps. Throws InputError.
Recipe fitted_recipe(const Trainable& method, Settings& settings, const Splits& data, Ranks ranks);
// Opens the data and resolves the method's recipe. All ranks call it together. Throws InputError.
Recipe resolve_recipe(const Trainable& method, Settings& settings, Communicator& world);
// The same, after `give_run_defaults`.
Recipe recipe_of_launch(const Trainable& method, const StartingWeights& start, Settings& settings, Communicator& world,
                        Observer& observer);
// `check_pixels`, for the images that had no say in the range: --val and --labeled, and all if it is the full one.
void check_other_images(const Recipe& recipe, const ModelSpec& model, const Settings& settings, Observer& observer);
// What was chosen, for the user.
void tell_recipe(const Recipe& recipe, bool scored, Observer& observer);

struct TrainingResult {
  int64_t step = 0;
  double loss = 0;          // At the last step.
  double images_per_s = 0;  // Of this launch, after its first step.
  std::filesystem::path checkpoint;
  Scores untrained_scores, scores;             // The first is of step 0, and empty for a resumed run.
  std::string verdict;                         // By name; empty if there is none.
  int signal = 0;                              // What stopped the run early.
  SettingValues details;                       // What else a method has to say, such as the rate that it chose.
  std::optional<EvaluationResult> evaluation;  // In place of all else, where a config asks only for scores.
};

// Trains, or resumes if the run folder holds this run. All ranks call it together.
// Bad settings and data throw InputError before anything is written.
TrainingResult train(const Trainable& method, Settings& settings, Watchdog& world, Observer& observer);

}  // namespace tacit
