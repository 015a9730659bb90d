// One spelling for names that Unicode can write in several ways.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace tacit {

inline bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
}

// In normal form C: "é" is one character, where macOS writes an "e" and an accent. What is not UTF-8 is unchanged.
std::string composed(std::string_view text);

}  // namespace tacit
