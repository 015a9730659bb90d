#pragma once

#include "engine/communicator.h"

namespace tacit {

// This rank's share of the cores that it may run on, which other ranks may be using too, within any
// container's CPU quota. At least 1. All ranks call it together.
int cores_for_this_rank(Communicator& world);

// What one process would have here, however the launcher has bound this one.
int cores_of_this_machine();

}  // namespace tacit
