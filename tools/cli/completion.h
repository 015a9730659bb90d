#pragma once

#include "tools/cli/command.h"

namespace tacit::cli {

// For bash and zsh: it completes the commands, their flags and the flags' choices, and otherwise file names.
std::string completion_script(const std::vector<Subcommand>& commands);

}  // namespace tacit::cli
