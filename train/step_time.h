// How long a recipe's step takes, for fitting a run into a budget of time.
#pragma once

#include "train/recipe.h"

namespace tacit {

// Times steps that are thrown away for `timed_seconds`, after one or two that warm up. All ranks call it together, and
// get the slowest one's figure. Throws OutOfMemory if the step does not fit the device.
double seconds_per_step(const Session& session, const Recipe& recipe, double timed_seconds);

}  // namespace tacit
