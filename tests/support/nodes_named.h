// For tests of what tracing and the passes leave in a graph.
#pragma once

#include <algorithm>
#include <string_view>

#include "engine/trace.h"

namespace tacit::testing {

inline int64_t nodes_named(const Trace& trace, std::string_view name) {
  return std::ranges::count_if(trace.nodes, [&](const Node& node) { return name_of(node.op) == name; });
}

}  // namespace tacit::testing
