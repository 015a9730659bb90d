// The passes of gpu_passes.h that take weight gradients out of the backward pass's chain.
#include <utility>

#include "engine/gpu_passes.h"

namespace tacit {

void widen_jointly(Trace& trace) {
  std::vector<Node> nodes;
  op::Casts waiting;
  const auto widen = [&] {
    if (!waiting.casts.empty()) nodes.push_back({std::exchange(waiting, {}), nodes.back().phase});
  };
  for (Node& node : trace.nodes) {
    if (waiting.casts.size() == op::Casts::most || conflict(trace, node.op, waiting)) widen();
    if (auto* gradient = std::get_if<op::ConvWeightGrad>(&node.op); gradient && gradient->dy.dtype != DType::f32) {
      const int64_t count = trace.values[gradient->dw.value].count;
      const Operand narrow{.dtype = gradient->dy.dtype, .value = static_cast<int>(trace.values.size())};
      trace.values.push_back({Value::Kind::computed, narrow.dtype, count});
      waiting.casts.push_back({count, {narrow}, std::exchange(gradient->dw, {narrow})});
    }
    nodes.push_back(std::move(node));
  }
  widen();
  trace.nodes = std::move(nodes);
}

void overlap_weight_gradients(Trace& trace) {
  constexpr int most_beside = 8;  // Its operands stay in memory meanwhile.
  const auto is_weight_gradient = [](const Node& node) { return std::holds_alternative<op::ConvWeightGrad>(node.op); };
  for (auto node = trace.nodes.begin(); node != trace.nodes.end(); ++node) {
    if (!is_weight_gradient(*node)) continue;
    for (auto next = node + 1; next != trace.nodes.end() && node->beside < most_beside; ++next) {
      if (is_weight_gradient(*next) || conflict(trace, node->op, next->op)) break;
      ++node->beside;
    }
  }
}

}  // namespace tacit
