// What the flags of `tacit train` ask for: which images, which run folder, and a ladder or one training.
#pragma once

#include "methods/planning.h"

namespace tacit {

// As --init names no weights.
inline constexpr const char* from_scratch = "none";

double seconds_of_request(Settings& flags);
Planning::Budget budget_of_request(Settings flags, Communicator& world);

// All ranks call these together, and they throw InputError.

// Checks the flags, opens the data, and gives --logdir.
Splits open_request(Settings& flags, Communicator& world);
// Leaves --init naming the weights to start from, or not given. Returns whether the run is a ladder.
bool choose_start(Settings& flags, const Splits& data, Communicator& world, Observer& observer);

}  // namespace tacit
