// Names come from users' files, and a terminal must show them and never obey them.
#pragma once

#include <string>
#include <string_view>

namespace tacit {

// Control characters, and those that reorder a line, become \xNN for each of their bytes.
std::string inert(std::string_view text, bool keep_newlines = false);

}  // namespace tacit
