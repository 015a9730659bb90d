#include "engine/work.h"

#include <fmt/core.h>

#include <algorithm>

namespace tacit {
namespace {

template <class T>
int64_t flops_of_one(const T& op) {
  if constexpr (Convolution<T>) {
    const op::Window& w = op.window;
    return 2 * w.batch * w.out_height * w.out_width * op.filters * w.size * w.size * w.channels;
  } else if constexpr (std::same_as<T, op::Matmul>) {
    return 2 * op.m * op.n * op.k;
  } else if constexpr (std::same_as<T, op::BiasedMatmul>) {
    return flops_of_one(op.product);
  } else if constexpr (std::same_as<T, op::ConvMoments>) {
    return flops_of_one(op.conv);
  } else if constexpr (std::same_as<T, op::InfoNce>) {
    return 4 * op.rows * op.keys * op.width;
  } else if constexpr (std::same_as<T, op::PackedLinear>) {
    return 2 * op.rows * op.inputs * op.outputs;
  } else if constexpr (std::same_as<T, op::Attention> || std::same_as<T, op::AttentionGrad>) {
    const op::AttentionShape& s = op.shape;  // Finding the scores again is not counted as work.
    return (std::same_as<T, op::Attention> ? 4 : 8) * s.images * s.heads * s.queries * s.tokens * s.head_width;
  }
  return 0;
}

// Empty for an op that is told by its largest operand.
template <class T>
std::string named_sizes(const T& op) {
  if constexpr (Convolution<T>) {
    const op::Window& w = op.window;
    return fmt::format("{}x{}x{}x{} to {}, {}x{}{}", w.batch, w.height, w.width, w.channels, op.filters, w.size, w.size,
                       w.stride > 1 ? fmt::format("/{}", w.stride) : "");
  } else if constexpr (std::same_as<T, op::Matmul>) {
    return fmt::format("{}x{} by {}x{}", op.m, op.k, op.k, op.n);
  } else if constexpr (std::same_as<T, op::BiasedMatmul>) {
    return named_sizes(op.product);
  } else if constexpr (std::same_as<T, op::ConvMoments>) {
    return named_sizes(op.conv);
  } else if constexpr (std::same_as<T, op::InfoNce>) {
    return fmt::format("{}x{}, {} keys", op.rows, op.width, op.keys);
  } else if constexpr (std::same_as<T, op::PackedLinear>) {
    return fmt::format("{}x{} to {}{}", op.rows, op.inputs, op.outputs, op.gelu ? ", GELU" : "");
  } else if constexpr (std::same_as<T, op::Attention> || std::same_as<T, op::AttentionGrad>) {
    const op::AttentionShape& s = op.shape;
    return fmt::format("{}x{} heads of {}, {} by {} tokens", s.images, s.heads, s.head_width, s.queries, s.tokens);
  } else if constexpr (requires { op.segments; }) {
    return fmt::format("{}x{}", op.segments.count * op.segments.rows, op.segments.channels);
  }
  return {};
}

}  // namespace

int64_t flops_of(const Op& op) {
  return std::visit([](const auto& typed) { return flops_of_one(typed); }, op);
}

Work work_of(const Trace& trace, const Node& node) {
  Work work{.nodes = 1, .flops = flops_of(node.op)};
  for_each_operand(node.op, [&](const Operand& operand, Access access) {
    const Value& value = trace.values[operand.value];
    work.bytes += value.count * static_cast<int64_t>(size_of(value.dtype)) * (access == Access::update ? 2 : 1);
  });
  return work;
}

std::string sizes_of(const Trace& trace, const Node& node) {
  std::string sizes = std::visit([](const auto& op) { return named_sizes(op); }, node.op);
  if (!sizes.empty()) return sizes;
  int64_t largest = 0;
  for_each_operand(node.op, [&](const Operand& operand, Access /*access*/) {
    largest = std::max(largest, trace.values[operand.value].count);
  });
  return std::to_string(largest);
}

}  // namespace tacit
