// The rewrites between tracing and running, in the order that they are applied.
#pragma once

#include "engine/trace.h"

namespace tacit {

// Drops the nodes and optional outputs that reach neither an output nor the state.
void prune(Trace& trace);

// Merges neighbouring ops to save passes over memory. Leaves dead nodes for `prune`.
void fuse(Trace& trace);

// Where a value is only assigned to state, has its producer write it there.
void elide_assignments(Trace& trace);

// Starts each background all-reduce as soon as its data is complete. Where collectives share one queue, one that the
// step waits for would be held up by it: with `after_others`, it therefore starts after the last of those.
void overlap_collectives(Trace& trace, bool after_others);

// Offsets in one arena for the values with no memory of their own, and for each node's scratch.
struct MemoryPlan {
  std::vector<size_t> value_offsets, scratch_offsets;
  size_t bytes = 0;
};
MemoryPlan plan_memory(const Trace& trace, const std::vector<size_t>& value_bytes,
                       const std::vector<size_t>& scratch_bytes);

}  // namespace tacit
