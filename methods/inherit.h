// The settings that a run takes over from an earlier one. All ranks call these together. They throw InputError.
#pragma once
#include "train/recipe.h"

namespace tacit {

// A run that started from other weights resumes without them: this gives what they and their run supplied.
// False if --logdir holds no such run of this method.
bool adopt_logdir(const Trainable& method, Settings& settings, Communicator& world);
// Makes the model of --load the default, and its run's images too if no others are named. Returns its weights.
Checkpoint adopt_load(Settings& settings, Communicator& world, Observer& observer);

}  // namespace tacit
