// A subcommand of the program: a command of the library's, or a tool of its own.
#pragma once

#include <functional>
#include <vector>

#include "commands/command.h"

namespace tacit::cli {

struct Subcommand : Command {
  // Prints the result, as JSON if asked, and returns the exit status. InputError becomes status 2, and any other
  // exception 1.
  using Run = std::function<int(Settings&, Watchdog& world, Observer&, bool json)>;
  Run run;
  // The ranks that its settings imply, or 0.
  std::function<int64_t(Settings&)> wanted_ranks;
  bool takes_json = true;
};

// In the order of the help.
std::vector<Subcommand> subcommands();

Subcommand bench_command();
Subcommand plan_command();
Subcommand selftest_command();

// The command's own, and those that only the program has: --ranks and --json.
SettingSpecs flags_of(const Subcommand& command);

}  // namespace tacit::cli
