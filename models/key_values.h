// A setting that holds several values.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "engine/error.h"

namespace tacit {

// Of "KEY=VALUE,...". The later of two values for a key counts. Throws InputError, naming `flag`.
inline std::map<std::string, std::string> key_values(std::string_view text, const std::string& flag) {
  std::map<std::string, std::string> values;
  while (!text.empty()) {
    const std::string_view item = text.substr(0, text.find(','));
    const size_t equals = item.find('=');
    if (equals == std::string_view::npos) throw InputError(flag + " must be KEY=VALUE, with commas between.");
    values[std::string(item.substr(0, equals))] = item.substr(equals + 1);
    text.remove_prefix(std::min(text.size(), item.size() + 1));
  }
  return values;
}

}  // namespace tacit
