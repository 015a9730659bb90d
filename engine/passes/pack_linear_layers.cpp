#include <algorithm>
#include <optional>

#include "engine/cpu_passes.h"
#include "engine/state.h"

namespace tacit {
namespace {

// A table of classes is far longer than its batch, and a copy of it would cost more time and memory than it saves.
bool repays_packing(const op::Matmul& op) { return op.m >= 128 && 8 * op.m >= std::max(op.n, op.k); }

// How to pack the weights, if the node is a linear layer.
std::optional<op::PackWeights> packing_of(const Trace& trace, const Node& node, bool eight_bits) {
  const auto* op = std::get_if<op::Matmul>(&node.op);
  if (op == nullptr || op->transpose_a || op->n % 16 != 0) return std::nullopt;
  const VariableGroup* weights = trace.values[op->b.value].group;
  if (weights == nullptr || !(repays_packing(*op) || weights->frozen())) return std::nullopt;
  // 8 bits take their inputs 128 at a time, so fewer would be both slower and less exact.
  eight_bits = eight_bits && weights->frozen() && op->transpose_b && op->y.dtype == DType::bf16 && op->k >= 128;
  return op::PackWeights{op->k, op->n, op->transpose_b, eight_bits, op->b};
}

// Whether the layer has taken over the work of the op that follows it.
bool absorb(op::PackedLinear& layer, const Op& next, const Uses& product) {
  const bool read_later = product.is_output || product.readers.size() > 1;
  if (const auto* gelu = std::get_if<op::Gelu>(&next);
      gelu && gelu->x.value == layer.y.value && gelu->channels == layer.outputs) {
    if (read_later) layer.product = {layer.y};
    layer.gelu = true;
    layer.bias = gelu->bias;
    layer.y = gelu->y;
    return true;
  }
  const auto* bias = std::get_if<op::Bias>(&next);
  if (!bias || bias->x.value != layer.y.value || bias->channels != layer.outputs || read_later || bias->residual ||
      bias->activation != op::Activation::none) {
    return false;
  }
  layer.bias = bias->bias;
  layer.y = bias->y;
  return true;
}

}  // namespace

void pack_linear_layers(Trace& trace, const Backend& backend, bool eight_bits) {
  const std::vector<Uses> uses = find_uses(trace);
  std::vector<Node> nodes;
  for (size_t i = 0; i < trace.nodes.size(); ++i) {
    const Node& node = trace.nodes[i];
    std::optional<op::PackWeights> packing = packing_of(trace, node, eight_bits);
    const int64_t words = packing ? backend.packed_words(*packing) : 0;
    if (words == 0) {
      nodes.push_back(node);
      continue;
    }
    const auto* matmul = &std::get<op::Matmul>(node.op);
    const Operand packed{.dtype = DType::f32, .value = static_cast<int>(trace.values.size())};
    trace.values.push_back({Value::Kind::computed, DType::f32, words});
    packing->packed = {packed};
    nodes.push_back({*packing, node.phase});
    op::PackedLinear layer{.rows = matmul->m,
                           .inputs = matmul->k,
                           .outputs = matmul->n,
                           .eight_bits = packing->eight_bits,
                           .x = matmul->a,
                           .packed = {packed},
                           .y = matmul->y};
    const bool reads_state = trace.values[matmul->a.value].group != nullptr;  // Which the next op might write.
    if (i + 1 < trace.nodes.size() && !reads_state && absorb(layer, trace.nodes[i + 1].op, uses[matmul->y.value])) ++i;
    nodes.push_back({layer, node.phase});
  }
  trace.nodes = std::move(nodes);
}

}  // namespace tacit
