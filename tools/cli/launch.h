// --ranks N: several ranks on this machine, without typing mpirun.
#pragma once

#include "engine/communicator.h"
#include "run/settings.h"

namespace tacit::cli {

inline SettingSpec ranks_setting() {
  return {"ranks", SettingSpec::Type::integer, SettingSpec::Role::launch, "Start this many ranks on this machine", 1,
          1024};
}

// Has mpirun start `wanted` ranks with the same arguments, and returns their exit status. SIGINT, SIGTERM
// and SIGUSR1 make them save and stop.
int run_local_ranks(int64_t wanted, Ranks ranks, const std::vector<std::string>& arguments);

}  // namespace tacit::cli
