// For messages that name what a mistyped word may have meant.
#pragma once

#include <string_view>

namespace tacit {

// The letters to add, drop or change to make one text the other.
size_t edit_distance(std::string_view a, std::string_view b);

}  // namespace tacit
