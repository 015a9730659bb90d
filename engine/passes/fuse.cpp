#include <utility>

#include "engine/passes.h"

namespace tacit {
namespace {

// A block's input feeds both its branch and its shortcut, so its gradient is a sum. Batch norm adds
// the two parts as it reads them, which saves writing the sum and reading it back.
void fold_addition(Trace& trace, const std::vector<Uses>& uses, int node, op::BatchNormGradSums& sums) {
  const Uses& dy = uses[sums.dy.value];
  if (!dy.only_read_by(node) || dy.writers.size() != 1) return;
  const auto* addition = std::get_if<op::Binary>(&trace.nodes[dy.writers[0]].op);
  if (addition == nullptr || !addition->y || addition->kind != op::Binary::Kind::add) return;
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

// A branch joins the stream, and the next node normalises the sum.
void join_norm(op::AddNorm& add, Op& next) {
  auto* norm = std::get_if<op::AddNorm>(&next);
  if (norm == nullptr || add.y || norm->branch.values || norm->x.value != add.sum.value ||
      norm->channels != add.channels || (norm->y.dtype != DType::f32 && norm->y.dtype != add.branch.values.dtype)) {
    return;
  }
  norm->x = add.x;
  norm->branch = add.branch;
  norm->sum = std::exchange(add.sum, {});
}

// The same backwards: the norm's gradient, its sum with the rest of the stream's, and the branch's share of that.
void join_norm_gradient(Trace& trace, const std::vector<Uses>& uses, int node, op::AddNormGrad& norm) {
  const auto after = [&]<class T>(int steps, T /*kind*/) {
    return node + steps < std::ssize(trace.nodes) ? std::get_if<T>(&trace.nodes[node + steps].op) : nullptr;
  };
  if (!norm.dy || !norm.dx || norm.dsum || norm.dbranch) return;
  int joined = 1;
  if (auto* total = after(1, op::Binary()); total && total->kind == op::Binary::Kind::add &&
                                            total->b.value == norm.dx.value &&
                                            uses[norm.dx.value].only_read_by(node + 1)) {
    norm.dsum = total->a;
    norm.dx = {std::exchange(total->y, {})};
    ++joined;
  }
  auto* add = after(joined, op::AddNormGrad());
  if (add == nullptr || add->dy || add->dsum.value != norm.dx.value || add->channels != norm.channels) return;
  const DType branch = add->dbranch ? add->dbranch.dtype : add->branch.values.dtype;
  if (norm.dy.dtype != DType::f32 && norm.dy.dtype != branch) return;
  norm.branch = add->branch;
  norm.dbranch = std::exchange(add->dbranch, {});
  norm.dbias = std::exchange(add->dbias, {});
  norm.dscale = std::exchange(add->dscale, {});
}

}  // namespace

void fuse(Trace& trace) {
  const std::vector<Uses> uses = find_uses(trace);
  for (int node = 0; node < std::ssize(trace.nodes); ++node) {
    Op& op = trace.nodes[node].op;
    if (auto* add = std::get_if<op::AddNorm>(&op); add && node + 1 < std::ssize(trace.nodes)) {
      join_norm(*add, trace.nodes[node + 1].op);
    } else if (auto* norm = std::get_if<op::AddNormGrad>(&op)) {
      join_norm_gradient(trace, uses, node, *norm);
    } else if (auto* sums = std::get_if<op::BatchNormGradSums>(&op)) {
      fold_addition(trace, uses, node, *sums);
      mask_again(trace, uses, *sums);
    }
  }
}

}  // namespace tacit
