#pragma once

#include "tools/cli/command.h"

namespace tacit::cli {

// For bash and zsh: it completes the commands, their flags and the flags' choices, and otherwise file names.
std::string completion_script(const std::vector<Subcommand>& commands);

// A list of the commands, each with its "name", "summary", "examples" and "flags".
std::string commands_as_json(const std::vector<Subcommand>& commands);

// What the help calls a flag's value, such as "N" or "small|large". Empty for a flag that takes none.
std::string value_name(const SettingSpec& spec);

}  // namespace tacit::cli
