// All JSON is read and written by nlohmann/json, through these.
#pragma once

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "engine/error.h"
#include "io/input_file.h"

namespace tacit {

// Its members stay in the order that they were added.
using Json = nlohmann::ordered_json;

// On one line, unless it is given an indent. Bytes that are not UTF-8, as a path may have, become U+FFFD.
inline std::string json_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

// For users' files. Throws InputError, naming `file`, past `deepest_nesting`, and otherwise what nlohmann does.
inline nlohmann::json parse_json(std::string_view text, std::string_view file, bool allow_comments = false) {
  // This pass keeps nothing: with a callback, nlohmann's time goes with the square of what an object keeps.
  const auto check_depth = [&](int depth, auto /*event*/, auto& /*parsed*/) {
    if (depth <= deepest_nesting) return false;
    throw InputError(fmt::format("{} is nested more than {} deep, which is the limit.", file, deepest_nesting));
  };
  [[maybe_unused]] const auto nothing = nlohmann::json::parse(text, check_depth, true, allow_comments);
  return nlohmann::json::parse(text, nullptr, true, allow_comments);
}

}  // namespace tacit
