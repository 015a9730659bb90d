// JSON from users' files.
#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "data/sources/file.h"
#include "engine/error.h"

namespace tacit::sources {

// Comments are allowed. Throws InputError, naming `file`, past `deepest_nesting`, and otherwise what nlohmann does.
inline nlohmann::json parse_json(std::string_view text, std::string_view file) {
  const auto within_depth = [&](int depth, auto /*event*/, auto& /*parsed*/) {
    if (depth <= deepest_nesting) return true;
    throw InputError(fmt::format("{} is nested more than {} deep, which is the limit.", file, deepest_nesting));
  };
  return nlohmann::json::parse(text, within_depth, true, true);
}

}  // namespace tacit::sources
