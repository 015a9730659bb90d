#include "engine/passes.h"

namespace tacit {
namespace {

// A block's input feeds both its branch and its shortcut, so its gradient is a sum. Batch norm adds
// the two parts as it reads them, which saves writing the sum and reading it back.
void fold_addition(Trace& trace, const std::vector<Uses>& uses, int node, op::BatchNormGradSums& sums) {
  const Uses& dy = uses[sums.dy.value];
  if (!dy.only_read_by(node) || dy.writers.size() != 1) return;
  const auto* addition = std::get_if<op::Binary>(&trace.nodes[dy.writers[0]].op);
  if (addition == nullptr || addition->kind != op::Binary::Kind::add) return;
  sums.dy = addition->a;
  sums.dy2 = addition->b;
}

// Masking the gradient twice is cheaper than storing it once, unless something else needs it.
void mask_again(Trace& trace, const std::vector<Uses>& uses, const op::BatchNormGradSums& sums) {
  if (!sums.g || sums.dy2) return;
  const Uses& g = uses[sums.g.value];
  if (g.readers.empty() || !g.only_read_by(g.readers[0])) return;
  auto* gradient = std::get_if<op::BatchNormGrad>(&trace.nodes[g.readers[0]].op);
  if (gradient == nullptr || gradient->dy.value != sums.g.value) return;
  gradient->dy = sums.dy;
  gradient->mask = sums.mask;
}

}  // namespace

void fuse(Trace& trace) {
  const std::vector<Uses> uses = find_uses(trace);
  for (int node = 0; node < std::ssize(trace.nodes); ++node) {
    if (auto* sums = std::get_if<op::BatchNormGradSums>(&trace.nodes[node].op)) {
      fold_addition(trace, uses, node, *sums);
      mask_again(trace, uses, *sums);
    }
  }
}

}  // namespace tacit
