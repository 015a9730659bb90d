#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "commands/command.h"

namespace tacit {

Command select_command();

struct SelectResult {
  std::string csv() const;

  std::vector<std::string> paths;             // Those that stand for most images come first.
  std::vector<std::filesystem::path> copies;  // Of each, with --out.
};
SelectResult run_select(Settings& settings, Communicator& world, Observer& observer);

}  // namespace tacit
