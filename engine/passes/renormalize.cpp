#include "engine/renormalize.h"

#include <algorithm>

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
  bool is_kept(int value) const { return uses_[value].readers.back() >= node_; }

  bool changed_since(int node, int value) const {
    const auto is_between = [&](int writer) { return node < writer && writer < node_; };
    for (int other = 0; other < std::ssize(uses_); ++other) {
      const bool shared = other == value || trace_.values[other].overlaps(trace_.values[value]);
      if (shared && std::ranges::any_of(uses_[other].writers, is_between)) return true;
    }
    return false;
  }

  // The forward pass's batch norm that made this value, if running it again here keeps nothing large alive for longer.
  const op::BatchNorm* repeatable_maker(int value) const {
    const Uses& use = uses_[value];
    if (trace_.values[value].group || use.is_output || use.writers.size() != 1 || is_backward(use.writers[0])) {
      return nullptr;
    }
    const auto* norm = std::get_if<op::BatchNorm>(&trace_.nodes[use.writers[0]].op);
    if (norm == nullptr || norm->y.value != value || !is_kept(norm->x.value)) return nullptr;
    for (const In& input : {norm->x, norm->moments, norm->gamma, norm->beta, norm->residual}) {
      if (input && changed_since(use.writers[0], input.value)) return nullptr;
    }
    const int residual = norm->residual.value;
    return !norm->residual || is_kept(residual) || repeatable_maker(residual) != nullptr ? norm : nullptr;
  }

  // A copy of the value that is made in the backward pass, or failing that the value itself.
  int renewed(int value) {
    if (copies_[value] >= 0) return copies_[value];
    const op::BatchNorm* maker = repeatable_maker(value);
    if (maker == nullptr) return value;
    op::BatchNorm again = *maker;
    again.running_mean = again.running_var = {};
    again.mask = again.saved = {};
    if (again.residual) again.residual.value = renewed(again.residual.value);
    again.y.value = copies_[value] = static_cast<int>(trace_.values.size());
    trace_.values.push_back({Value::Kind::computed, trace_.values[value].dtype, trace_.values[value].count});
    nodes_.push_back({again, trace_.nodes[node_].phase});
    return again.y.value;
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
