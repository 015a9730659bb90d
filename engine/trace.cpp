#include "engine/trace.h"

#include <fmt/core.h>

#include <algorithm>

namespace tacit {

std::vector<Uses> find_uses(const Trace& trace) {
  std::vector<Uses> uses(trace.values.size());
  for (int node = 0; node < std::ssize(trace.nodes); ++node) {
    for_each_operand(trace.nodes[node].op, [&](const Operand& operand, Access access) {
      if (access != Access::read) uses[operand.value].writers.push_back(node);
      if (access == Access::read || access == Access::update) uses[operand.value].readers.push_back(node);
    });
  }
  for (const int value : trace.outputs) uses[value].is_output = true;
  return uses;
}

int last_touch(const Trace& trace, const std::vector<Uses>& uses, const Value& state, int end) {
  int last = -1;
  for (size_t value = 0; value < uses.size(); ++value) {
    if (!trace.values[value].overlaps(state)) continue;
    for (const auto* nodes : {&uses[value].writers, &uses[value].readers}) {
      for (const int node : *nodes) last = node < end ? std::max(last, node) : last;
    }
  }
  return last;
}

bool conflict(const Trace& trace, const Op& a, const Op& b) {
  bool found = false;
  for_each_operand(a, [&](const Operand& first, Access first_access) {
    for_each_operand(b, [&](const Operand& second, Access second_access) {
      if (first_access == Access::read && second_access == Access::read) return;
      found = found || first.value == second.value || trace.values[first.value].overlaps(trace.values[second.value]);
    });
  });
  return found;
}

std::string to_string(const Trace& trace) {
  std::string text;
  for (const Node& node : trace.nodes) {
    std::string reads, writes;
    for_each_operand(node.op, [&](const Operand& operand, Access access) {
      const Value& value = trace.values[operand.value];
      (access == Access::read ? reads : writes) +=
          fmt::format(" {}{}:{}[{}]", value.group ? '@' : '%', operand.value, name_of(value.dtype), value.count);
    });
    text += fmt::format("{:<10} {}{} ->{}{}\n", node.phase, name_of(node.op), reads, writes,
                        node.beside > 0 ? fmt::format(", beside the next {}", node.beside) : "");
  }
  return text;
}

}  // namespace tacit
