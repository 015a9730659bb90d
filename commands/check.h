#pragma once

#include <string>
#include <vector>

#include "commands/command.h"
#include "data/sources/inspect.h"

namespace tacit {

Command check_command();

struct CheckResult : Inspection {
  std::vector<std::string> classes, notes;
  bool has_val = false;
};
CheckResult run_check(Settings& settings, Communicator& world, Observer& observer);

}  // namespace tacit
