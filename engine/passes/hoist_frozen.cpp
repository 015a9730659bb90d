#include "engine/cpu_passes.h"
#include "engine/state.h"

namespace tacit {

void hoist_frozen(Trace& trace) {
  const std::vector<Uses> uses = find_uses(trace);
  std::vector<bool> settled(trace.values.size());  // Frozen, or made once.
  for (size_t i = 0; i < settled.size(); ++i) settled[i] = trace.values[i].group && trace.values[i].group->frozen();

  for (Node& node : trace.nodes) {
    bool follows = false, varies = is_collective(node.op);
    for_each_operand(node.op, [&](Operand& operand, Access access) {
      const Value::Kind kind = trace.values[operand.value].kind;
      if (access == Access::read) {
        follows |= settled[operand.value];
        varies |= !settled[operand.value] && kind != Value::Kind::constant;
      } else {
        varies |= kind != Value::Kind::computed || uses[operand.value].writers.size() > 1;
      }
    });
    node.once = follows && !varies;
    if (!node.once) continue;
    for_each_operand(node.op, [&](Operand& operand, Access access) {
      if (access != Access::read) settled[operand.value] = true;
    });
  }
}

}  // namespace tacit
