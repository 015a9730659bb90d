#include <algorithm>
#include <optional>

#include "engine/cpu_passes.h"

namespace tacit {
namespace {

class Renormalizer {
 public:
  explicit Renormalizer(Trace& trace) : trace_(trace), uses_(find_uses(trace)), copies_(uses_.size(), -1) {}

  void run() {
    for (; node_ < std::ssize(trace_.nodes); ++node_) {
      Node node = trace_.nodes[node_];
      if (is_backward(node_)) {
        for_each_operand(node.op, [&](Operand& operand, Access access) {
          if (access == Access::read) operand.value = renewed(operand.value);
        });
      }
      nodes_.push_back(std::move(node));
    }
    trace_.nodes = std::move(nodes_);
  }

 private:
  bool is_backward(int node) const { return trace_.nodes[node].phase == "backward"; }

  // Whether it lives until the current node in any case.
  bool is_kept(int value) const { return !uses_[value].readers.empty() && uses_[value].readers.back() >= node_; }

  bool changed_since(int node, int value) const {
    const auto is_between = [&](int writer) { return node < writer && writer < node_; };
    for (int other = 0; other < std::ssize(uses_); ++other) {
      const bool shared = other == value || trace_.values[other].overlaps(trace_.values[value]);
      if (shared && std::ranges::any_of(uses_[other].writers, is_between)) return true;
    }
    return false;
  }

  // As in the first stage of ResNet-50, where four such outputs are a quarter of all that is kept. In fp32 the time to
  // make them again would show.
  static bool is_cheap(const op::Conv& conv) {
    const op::Window& w = conv.window;
    return conv.y.dtype == DType::bf16 && w.size == 1 && w.channels <= 64 && conv.filters >= 4 * w.channels;
  }

  // The op that makes just this value again, if it is the output of a norm, an activation or a cheap convolution.
  static std::optional<Op> repeat_of(const Op& maker, int value) {
    if (const auto* conv = std::get_if<op::Conv>(&maker); conv && is_cheap(*conv)) return maker;
    if (const auto* batch = std::get_if<op::BatchNorm>(&maker); batch && batch->y.value == value) {
      op::BatchNorm again = *batch;
      again.running_mean = again.running_var = {};
      again.mask = again.saved = {};
      return again;
    }
    if (const auto* layer = std::get_if<op::AddNorm>(&maker); layer && layer->y.value == value) {
      op::AddNorm again = *layer;
      if (layer->branch.values) again.x = {layer->sum};
      again.branch = {};
      again.sum = {};
      return again.x ? std::optional<Op>(again) : std::nullopt;
    }
    if (const auto* unit = std::get_if<op::L2Normalize>(&maker); unit && unit->y.value == value) {
      op::L2Normalize again = *unit;
      again.inverse_norm = {};
      return again;
    }
    const bool pointwise = std::holds_alternative<op::Gelu>(maker) || std::holds_alternative<op::Swiglu>(maker) ||
                           std::holds_alternative<op::Standardize>(maker);
    return pointwise ? std::optional(maker) : std::nullopt;
  }

  // The same for a value of the forward pass, if running it here keeps nothing large alive for longer.
  std::optional<Op> affordable_repeat(int value) const {
    const Uses& use = uses_[value];
    if (trace_.values[value].group || use.is_output || use.writers.size() != 1 || is_backward(use.writers[0])) {
      return std::nullopt;
    }
    const std::optional<Op> again = repeat_of(trace_.nodes[use.writers[0]].op, value);
    if (!again) return std::nullopt;
    const int residual = residual_of(*again);
    bool affordable = true;
    for_each_operand(*again, [&](const Operand& input, Access access) {
      if (access != Access::read || !affordable) return;
      const Value& source = trace_.values[input.value];
      const bool large = source.count >= trace_.values[value].count && !source.group && source.dtype != DType::u8;
      affordable = !changed_since(use.writers[0], input.value) &&
                   (!large || is_kept(input.value) || (input.value == residual && affordable_repeat(residual)));
    });
    return affordable ? again : std::nullopt;
  }

  static int residual_of(const Op& op) {
    const auto* norm = std::get_if<op::BatchNorm>(&op);
    return norm && norm->residual ? norm->residual.value : -1;
  }

  // A copy of the value that is made in the backward pass, or failing that the value itself.
  int renewed(int value) {
    if (copies_[value] >= 0) return copies_[value];
    std::optional<Op> again = affordable_repeat(value);
    if (!again) return value;
    if (auto* conv = std::get_if<op::Conv>(&*again)) conv->x.value = renewed(conv->x.value);
    if (auto* norm = std::get_if<op::BatchNorm>(&*again)) {
      if (norm->residual) norm->residual.value = renewed(norm->residual.value);
      norm->x.value = renewed(norm->x.value);
    }
    copies_[value] = static_cast<int>(trace_.values.size());
    trace_.values.push_back({Value::Kind::computed, trace_.values[value].dtype, trace_.values[value].count});
    for_each_operand(*again, [&](Operand& operand, Access access) {
      if (access != Access::read) operand.value = copies_[value];
    });
    nodes_.push_back({std::move(*again), trace_.nodes[node_].phase});
    return copies_[value];
  }

  Trace& trace_;
  const std::vector<Uses> uses_;
  std::vector<int> copies_;
  std::vector<Node> nodes_;
  int node_ = 0;
};

}  // namespace

void renormalize(Trace& trace) { Renormalizer(trace).run(); }

}  // namespace tacit
