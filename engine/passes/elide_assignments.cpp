#include "engine/passes.h"

namespace tacit {

void elide_assignments(Trace& trace) {
  const std::vector<Uses> uses = find_uses(trace);
  std::vector<Node> kept;
  for (int node = 0; node < std::ssize(trace.nodes); ++node) {
    const auto* assign = std::get_if<op::Assign>(&trace.nodes[node].op);
    if (assign != nullptr && !assign->enabled) {
      const Value& target = trace.values[assign->target.value];
      // The write moves up to the producer, so nothing from there on may still want the old contents.
      const auto moves = [&](int value, int reader) {
        const Uses& use = uses[value];
        return trace.values[value].kind == Value::Kind::computed && target.group != nullptr &&
               use.only_read_by(reader) && use.writers.size() == 1 &&
               last_touch(trace, uses, target, node) < use.writers[0];
      };
      if (moves(assign->x.value, node)) {
        // Normalised weights, such as DINO's prototypes, would hold their gradient twice while most memory is taken.
        const int producer = uses[assign->x.value].writers[0];
        const auto* unit = std::get_if<op::L2NormalizeGrad>(&trace.nodes[producer].op);
        if (unit != nullptr && moves(unit->dy.value, producer)) trace.values[unit->dy.value] = target;
        trace.values[assign->x.value] = target;
        continue;
      }
    }
    kept.push_back(trace.nodes[node]);
  }
  trace.nodes = std::move(kept);
}

}  // namespace tacit
