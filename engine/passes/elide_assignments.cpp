#include "engine/passes.h"

namespace tacit {

void elide_assignments(Trace& trace) {
  const std::vector<Uses> uses = find_uses(trace);
  std::vector<Node> kept;
  for (int node = 0; node < std::ssize(trace.nodes); ++node) {
    const auto* assign = std::get_if<op::Assign>(&trace.nodes[node].op);
    if (assign != nullptr && !assign->enabled) {
      Value& source = trace.values[assign->x.value];
      const Value& target = trace.values[assign->target.value];
      const Uses& use = uses[assign->x.value];
      // The write moves up to the producer, so nothing from there on may still want the old contents.
      if (source.kind == Value::Kind::computed && target.group != nullptr && use.only_read_by(node) &&
          use.writers.size() == 1 && last_touch(trace, uses, target, node) < use.writers[0]) {
        source = target;
        continue;
      }
    }
    kept.push_back(trace.nodes[node]);
  }
  trace.nodes = std::move(kept);
}

}  // namespace tacit
