// JSON from users' files.
#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "data/sources/file.h"
#include "engine/error.h"

namespace tacit::sources {

// Throws InputError, naming `file`, past `deepest_nesting`, and otherwise what nlohmann does.
inline nlohmann::json parse_json(std::string_view text, std::string_view file, bool allow_comments = false) {
  // This pass keeps nothing: with a callback, nlohmann's time goes with the square of what an object keeps.
  const auto check_depth = [&](int depth, auto /*event*/, auto& /*parsed*/) {
    if (depth <= deepest_nesting) return false;
    throw InputError(fmt::format("{} is nested more than {} deep, which is the limit.", file, deepest_nesting));
  };
  [[maybe_unused]] const auto nothing = nlohmann::json::parse(text, check_depth, true, allow_comments);
  return nlohmann::json::parse(text, nullptr, true, allow_comments);
}

}  // namespace tacit::sources
