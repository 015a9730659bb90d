// Every command runs under a watchdog, so that a rank that dies or hangs ends the others.
#pragma once

#include <memory>

#include "dist/watchdog.h"
#include "run/observer.h"
#include "run/settings.h"

namespace tacit {

inline constexpr double default_rank_timeout = 300;  // Seconds.
SettingSpec rank_timeout_setting();

// The same ranks, watched by any --rank-timeout that is given. All ranks call it together.
std::unique_ptr<Watchdog> watch_ranks(Settings settings, Communicator& world, Observer& observer);

}  // namespace tacit
