#include <algorithm>

#include "engine/passes.h"

namespace tacit {

void prune(Trace& trace) {
  std::vector<bool> needed(trace.values.size());
  for (size_t value = 0; value < needed.size(); ++value) needed[value] = trace.values[value].group != nullptr;
  for (const int value : trace.outputs) needed[value] = true;

  std::vector<Node> kept;
  for (size_t i = trace.nodes.size(); i-- > 0;) {
    Node& node = trace.nodes[i];
    bool keep = std::holds_alternative<op::AwaitCollectives>(node.op);
    for_each_operand(node.op, [&](Operand& operand, Access access) {
      if (access != Access::read && needed[operand.value]) keep = true;
      if (access == Access::optional_write && !needed[operand.value]) operand = {};
    });
    if (!keep) continue;
    for_each_operand(node.op, [&](Operand& operand, Access access) {
      if (access == Access::read || access == Access::update) needed[operand.value] = true;
    });
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  trace.nodes = std::move(kept);
}

}  // namespace tacit
