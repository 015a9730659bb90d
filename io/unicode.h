// One spelling for names that Unicode can write in several ways.
#pragma once

#include <string>
#include <string_view>

namespace tacit {

// In normal form C: "é" is one character, where macOS writes an "e" and an accent. What is not UTF-8 is unchanged.
std::string composed(std::string_view text);

}  // namespace tacit
