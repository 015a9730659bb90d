// Reverse-mode differentiation: the tape is walked backwards, and each rule traces ordinary ops.
#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "engine/ops.h"

namespace tacit {

Tensor Graph::differentiable(const Tensor& result, std::vector<Tensor> inputs, GradientRule rule) {
  if (std::ranges::none_of(inputs, &Tensor::needs_gradient)) return result;
  tape_.push_back({result, std::move(inputs), std::move(rule)});
  return result.with_gradient();
}

Tensor Graph::recomputed(const Tensor& x, const Subnetwork& subnetwork) {
  const size_t entries = tape_.size();
  Tensor result = subnetwork(x);
  if (tape_.size() == entries) return result;
  tape_.resize(entries);
  tape_.push_back(
      {.result = result, .inputs = {x}, .subnetwork = [this, subnetwork, first = pass](const Tensor& input) {
         const Pass outer = std::exchange(pass, {first.part, first.parts, true});
         Tensor again = subnetwork(input);
         pass = outer;
         return again;
       }});
  return result;
}

// Adds to `gradient_of` what the entries from `begin` on contribute.
void Graph::walk_tape_back(size_t begin, std::map<int, Tensor>& gradient_of) {
  for (size_t i = tape_.size(); i-- > begin;) {
    const TapeEntry entry = tape_[i];  // A copy, as the rule's own ops extend the tape.
    const auto found = gradient_of.find(entry.result.value());
    if (found == gradient_of.end()) continue;
    if (entry.subnetwork) {
      const size_t first_entry = tape_.size();
      gradient_of[entry.subnetwork(entry.inputs[0]).value()] = found->second;
      walk_tape_back(first_entry, gradient_of);
      continue;
    }
    const std::vector<Tensor> parts = entry.rule(found->second.reshaped(entry.result.shape()));
    for (size_t j = 0; j < entry.inputs.size(); ++j) {
      const Tensor& input = entry.inputs[j];
      if (!input.needs_gradient()) continue;
      const Tensor part = cast(stop_gradient(parts.at(j)), gradient_type(input)).reshaped({input.count()});
      Tensor& total = gradient_of[input.value()];
      total = total ? total + part : part;
    }
  }
}

std::vector<Tensor> Graph::gradients(const Tensor& loss, const std::vector<Tensor>& leaves) {
  require(loss.count() == 1 && loss.dtype() == DType::f32, "gradients", "one fp32 number", {loss});
  const int backward_begin = static_cast<int>(trace_.nodes.size());
  begin_phase("backward");

  std::map<int, Tensor> gradient_of;
  if (loss.needs_gradient()) gradient_of[loss.value()] = full(*this, loss.shape(), 1);
  walk_tape_back(0, gradient_of);

  std::vector<Tensor> result;
  for (const Tensor& leaf : leaves) {
    const Tensor& total = gradient_of[leaf.value()];
    result.push_back(total ? total.reshaped(leaf.shape()) : full(*this, leaf.shape(), 0, gradient_type(leaf)));
  }
  check_state_is_unchanged(backward_begin);
  return result;
}

// A gradient rule must see the state that its forward op saw, such as a queue before its push.
void Graph::check_state_is_unchanged(int backward_begin) const {
  const std::vector<Uses> uses = find_uses(trace_);
  for (size_t read = 0; read < uses.size(); ++read) {
    const std::vector<int>& readers = uses[read].readers;
    if (!trace_.values[read].group || readers.empty() || readers.back() < backward_begin) continue;
    for (size_t written = 0; written < uses.size(); ++written) {
      if (!trace_.values[written].overlaps(trace_.values[read])) continue;
      for (const int writer : uses[written].writers) {
        if (writer < readers.front() || writer >= backward_begin) continue;
        throw std::invalid_argument(fmt::format("{} changes state that the gradient of {} needs; trace it afterwards",
                                                name_of(trace_.nodes[writer].op),
                                                name_of(trace_.nodes[readers.front()].op)));
      }
    }
  }
}

}  // namespace tacit
