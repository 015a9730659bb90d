// Counts, as the summary at the start of a run gives them.
#pragma once

#include <fmt/core.h>

#include <string>

#include "engine/schedule.h"

namespace tacit {

// As in "1 view" and "2 views".
inline std::string count_of(int64_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// As in "1 epoch of 390 steps".
inline std::string length_of(const RateSchedule& schedule) {
  return count_of(schedule.epochs, "epoch") + " of " + count_of(schedule.steps_per_epoch, "step");
}

}  // namespace tacit
