// The passes of gpu_passes.h that rewrite batch norm.
#include <algorithm>
#include <optional>

#include "engine/gpu_passes.h"

namespace tacit {
namespace {

// Null if the node is of another kind, or does not exist.
template <class T>
T* op_at(Trace& trace, int node) {
  return node >= 0 && node < std::ssize(trace.nodes) ? std::get_if<T>(&trace.nodes[node].op) : nullptr;
}

Operand new_value(Trace& trace, DType dtype, int64_t count) {
  trace.values.push_back({Value::Kind::computed, dtype, count});
  return {.dtype = dtype, .value = static_cast<int>(trace.values.size()) - 1};
}

// The node that takes the pool's gradient, if the next one alone reads its result, for the norm's sums. It is -1 where
// there is no backward pass, and nothing where that has another form.
std::optional<int> pool_gradient_of(Trace& trace, const std::vector<Uses>& uses, const op::BatchNorm& norm,
                                    const op::MaxPool& pool) {
  if (!pool.winner) return norm.mask || norm.saved ? std::nullopt : std::optional(-1);
  const Uses& winner = uses[pool.winner.value];
  const int node = winner.readers.size() == 1 ? winner.readers[0] : -1;
  const auto* gradient = op_at<op::MaxPoolGrad>(trace, node);
  const auto* sums = op_at<op::BatchNormGradSums>(trace, node + 1);
  const bool fits = gradient != nullptr && sums != nullptr && sums->g && sums->saved.value == norm.saved.value &&
                    sums->dy.value == gradient->dx.value && uses[sums->dy.value].only_read_by(node + 1) &&
                    (!norm.mask || uses[norm.mask.value].only_read_by(node + 1));
  return fits ? std::optional(node) : std::nullopt;
}

// Whether the node could run just before or after `to`, with no other result.
bool can_move(const Trace& trace, int node, int to, const Op& op) {
  return std::none_of(trace.nodes.begin() + std::min(node, to) + 1, trace.nodes.begin() + std::max(node, to),
                      [&](const Node& between) { return conflict(trace, op, between.op); });
}

// Each returns the node that it has made redundant, or -1.

int pair_norms(Trace& trace, const std::vector<Uses>& uses, int node) {
  const auto* main = op_at<op::BatchNorm>(trace, node);
  if (main == nullptr || !main->residual) return -1;
  const Uses& residual = uses[main->residual.value];
  const int maker = residual.only_read_by(node) && residual.writers.size() == 1 ? residual.writers[0] : -1;
  const auto* shortcut = op_at<op::BatchNorm>(trace, maker);
  if (shortcut == nullptr || shortcut->y.value != main->residual.value || shortcut->relu || shortcut->residual ||
      shortcut->mask || shortcut->segments != main->segments) {
    return -1;
  }
  op::PairedBatchNorm pair{*main, *shortcut};
  pair.main.residual = {};
  pair.shortcut.y = {};
  if (!can_move(trace, maker, node, *shortcut) || conflict(trace, pair.main, pair.shortcut)) return -1;
  trace.nodes[node].op = pair;
  return maker;
}

int pair_sums(Trace& trace, const std::vector<Uses>& uses, int node) {
  const auto* main = op_at<op::BatchNormGradSums>(trace, node);
  if (main == nullptr || !main->g) return -1;
  for (const int reader : uses[main->g.value].readers) {
    const auto* shortcut = op_at<op::BatchNormGradSums>(trace, reader);
    if (shortcut == nullptr || shortcut->dy.value != main->g.value || shortcut->dy2 || shortcut->mask || shortcut->g ||
        shortcut->segments != main->segments || !can_move(trace, reader, node, *shortcut)) {
      continue;
    }
    trace.nodes[node].op = op::PairedBatchNormGradSums{*main, shortcut->x, shortcut->saved, shortcut->sums};
    return reader;
  }
  return -1;
}

}  // namespace

void pool_before_normalizing(Trace& trace) {
  const std::vector<Uses> uses = find_uses(trace);
  for (int node = 0; node < std::ssize(trace.nodes); ++node) {
    if (op_at<op::BatchNorm>(trace, node) == nullptr || op_at<op::MaxPool>(trace, node + 1) == nullptr) continue;
    auto norm = std::get<op::BatchNorm>(trace.nodes[node].op);
    auto pool = std::get<op::MaxPool>(trace.nodes[node + 1].op);
    const op::Window& v = pool.window;
    if (norm.residual || norm.y.value != pool.x.value || !uses[norm.y.value].only_read_by(node + 1) ||
        norm.segments.channels != v.channels || v.batch % norm.segments.count != 0) {
      continue;
    }
    const std::optional<int> backward = pool_gradient_of(trace, uses, norm, pool);
    if (!backward) continue;

    const int64_t pixels = v.batch * v.out_height * v.out_width;
    const Operand pooled = new_value(trace, norm.x.dtype, pixels * v.channels);
    pool.x = norm.x;
    norm.y = pool.y;
    pool.y = {pooled};
    norm.x = {pooled};
    norm.segments.rows = pixels / norm.segments.count;
    if (norm.mask) trace.values[norm.mask.value].count = pixels * ceil_div(v.channels, 8);
    trace.nodes[node].op = op::SignedMaxPool{pool, norm.gamma};
    trace.nodes[++node].op = norm;
    if (*backward < 0) continue;

    // Only winners have a gradient, so the sums over them are the sums over all.
    auto gradient = std::get<op::MaxPoolGrad>(trace.nodes[*backward].op);
    auto sums = std::get<op::BatchNormGradSums>(trace.nodes[*backward + 1].op);
    const Operand masked = new_value(trace, norm.x.dtype, pixels * v.channels);
    sums.segments = norm.segments;
    sums.x = norm.x;
    sums.dy = gradient.dy;
    gradient.dx = sums.g;
    sums.g = {{masked}};
    gradient.dy = {masked};
    trace.nodes[*backward].op = sums;
    trace.nodes[*backward + 1].op = gradient;
  }
}

void pair_shortcut_norms(Trace& trace) {
  std::vector<Uses> uses = find_uses(trace);
  for (int node = 0; node < std::ssize(trace.nodes); ++node) {
    const int redundant = std::max(pair_norms(trace, uses, node), pair_sums(trace, uses, node));
    if (redundant < 0) continue;
    trace.nodes.erase(trace.nodes.begin() + redundant);
    if (redundant < node) --node;
    uses = find_uses(trace);
  }
}

}  // namespace tacit
