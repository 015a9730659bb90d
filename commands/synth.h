#pragma once

#include <filesystem>

#include "commands/command.h"

namespace tacit {

Command synth_command();

struct SynthResult {
  int64_t pairs = 0;
  std::filesystem::path list;
};
SynthResult run_synth(Settings& settings, Communicator& world, Observer& observer);

}  // namespace tacit
