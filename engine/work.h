// What a node costs, counted from its shapes.
#pragma once

#include "engine/trace.h"

namespace tacit {

struct Work {
  int64_t nodes = 0;
  int64_t bytes = 0;  // Each operand crosses the memory bus once, or twice if it is updated.
  int64_t flops = 0;  // Of products only, as a direct algorithm does them: the other ops are bound by memory.

  Work& operator+=(const Work& more) { return *this = {nodes + more.nodes, bytes + more.bytes, flops + more.flops}; }
};

Work work_of(const Trace& trace, const Node& node);

// The sizes that tell this node from others of its op, such as "128x32x32x64 to 64, 3x3".
std::string sizes_of(const Trace& trace, const Node& node);

// For the ops that arithmetic bounds, and 0 for the others.
int64_t flops_of(const Op& op);

}  // namespace tacit
