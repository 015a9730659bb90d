#include "engine/cpu_passes.h"

namespace tacit {

void measure_in_convolutions(Trace& trace) {
  std::vector<Node> nodes;
  for (const Node& node : trace.nodes) {
    const auto* moments = std::get_if<op::BatchNormMoments>(&node.op);
    const auto* conv = moments && !nodes.empty() ? std::get_if<op::Conv>(&nodes.back().op) : nullptr;
    if (conv && conv->y.value == moments->x.value && conv->filters == moments->segments.channels &&
        conv->window.batch % moments->segments.count == 0) {
      nodes.back().op = op::ConvMoments{*conv, moments->segments, moments->moments};
    } else {
      nodes.push_back(node);
    }
  }
  trace.nodes = std::move(nodes);
}

}  // namespace tacit
