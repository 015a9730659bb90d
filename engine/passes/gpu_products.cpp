// The pass of gpu_passes.h that rewrites matrix products.
#include "engine/gpu_passes.h"

namespace tacit {

void add_biases_in_products(Trace& trace) {
  const std::vector<Uses> uses = find_uses(trace);
  std::vector<Node> nodes;
  for (int i = 0; i < std::ssize(trace.nodes); ++i) {
    const auto* bias = std::get_if<op::Bias>(&trace.nodes[i].op);
    const auto* product = nodes.empty() ? nullptr : std::get_if<op::Matmul>(&nodes.back().op);
    // cuBLASLt's fast kernels need rows of whole packs.
    if (bias == nullptr || product == nullptr || product->y.dtype == DType::f32 || product->n % 8 != 0 ||
        product->k % 8 != 0 || bias->x.value != product->y.value || !uses[bias->x.value].only_read_by(i) ||
        bias->channels != product->n || bias->residual || bias->activation != op::Activation::none) {
      nodes.push_back(std::move(trace.nodes[i]));
      continue;
    }
    op::BiasedMatmul joined{*product, bias->bias};
    joined.product.y = bias->y;
    nodes.back().op = joined;
  }
  trace.nodes = std::move(nodes);
}

}  // namespace tacit
