#include "run/watch_ranks.h"

namespace tacit {

SettingSpec rank_timeout_setting() {
  return {"rank-timeout", SettingSpec::Type::real, SettingSpec::Role::execution,
          "End all ranks when one hangs for this many seconds (300)", 1};
}

std::unique_ptr<Watchdog> watch_ranks(Settings settings, Communicator& world, Observer& observer) {
  auto watched = std::make_unique<Watchdog>(world, settings.real("rank-timeout", default_rank_timeout),
                                            [&observer](const std::string& reason) { observer.abandon(reason); });
  if (!watched->fault().empty()) observer.note(watched->fault());
  return watched;
}

}  // namespace tacit
