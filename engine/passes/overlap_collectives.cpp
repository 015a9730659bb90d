#include <algorithm>

#include "engine/passes.h"

namespace tacit {

void overlap_collectives(Trace& trace, bool after_others) {
  for (int node = 0; node < std::ssize(trace.nodes); ++node) {
    const auto* sum = std::get_if<op::AllReduce>(&trace.nodes[node].op);
    if (sum == nullptr || !sum->background || trace.values[sum->x.value].group == nullptr) continue;
    int ready = last_touch(trace, find_uses(trace), trace.values[sum->x.value], node) + 1;
    for (int earlier = ready; after_others && earlier < node; ++earlier) {
      const Op& op = trace.nodes[earlier].op;
      const auto* other_sum = std::get_if<op::AllReduce>(&op);
      if (other_sum != nullptr ? !other_sum->background : is_collective(op)) ready = earlier + 1;
    }
    const auto nodes = trace.nodes.begin();
    std::rotate(nodes + ready, nodes + node, nodes + node + 1);
  }
}

}  // namespace tacit
