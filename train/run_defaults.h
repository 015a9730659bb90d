// The defaults that depend on where a run starts from, and on whether it has begun already.
#pragma once

#include "train/recipe.h"
#include "weights/start.h"

namespace tacit {

// Those that shape its result. Empty if the folder holds no run of this method.
SettingTexts settings_of_run(const Trainable& method, const std::filesystem::path& folder);

// Gives --adapt for a new run, and then the method's own defaults. Weights that were trained in full on the same images
// are an earlier stage of this training. Any others know more than these images can teach again.
void give_adaptation(const Trainable& method, const Checkpoint& start, const Splits& data, Settings& settings);

// A run that has begun keeps the choices of its first launch, whatever the ranks or the release. A new one gets
// `give_pixel_settings` and `give_adaptation`. All ranks call it together, before they resolve the recipe. Throws
// InputError.
void give_run_defaults(const Trainable& method, const StartingWeights& start, const Splits& data, Settings& settings,
                       Communicator& world);

}  // namespace tacit
