// bf16 operands for a kernel that takes only fp32 on this CPU: they pass through fp32 copies in scratch.
#pragma once

#include <array>

#include "engine/backend.h"
#include "kernels/cpu/scratch.h"
#include "kernels/ops/image.h"
#include "kernels/ops/plain.h"

namespace tacit::cpu {

// The two inputs of a convolution or a matrix product, and then its result.
template <class T>
std::array<Operand*, 3> operand_list(T& op) {
  const auto [first, second, result] = op.operands();
  return {&first, &second, &result};
}

// How many elements each of them has.
template <class T>
std::array<int64_t, 3> operand_counts(const T& op) {
  if constexpr (std::same_as<T, op::Matmul>) {
    return {op.m * op.k, op.k * op.n, op.m * op.n};
  } else {
    const op::Window& window = op.window;
    const int64_t x = window.batch * window.height * window.width * window.channels;
    const int64_t w = op.filters * window.size * window.size * window.channels;
    const int64_t y = window.batch * window.out_height * window.out_width * op.filters;
    if (std::same_as<T, op::Conv>) return {x, w, y};
    return std::same_as<T, op::ConvDataGrad> ? std::array{y, w, x} : std::array{y, x, w};
  }
}

// The op with an fp32 array in place of each bf16 one.
template <class T>
T with_wide_operands(T op, Scratch& scratch) {
  const auto counts = operand_counts(op);
  for (size_t i = 0; Operand * operand : operand_list(op)) {
    const int64_t count = round_up(counts[i++], 64);  // Leaves the rest of the scratch aligned to 256 bytes.
    if (operand->dtype == DType::bf16) *operand = {scratch.take<float>(count), DType::f32};
  }
  return op;
}

// `lower` is given the op in fp32.
template <class T, class Lower>
Kernel widened(const T& op, const Lower& lower) {
  Scratch copies(nullptr);
  const Kernel inner = lower(with_wide_operands(op, copies));
  return {copies.bytes() + inner.scratch_bytes, [inner](const Op& placed, void* memory) {
            Scratch scratch(memory);
            T narrow_op = std::get<T>(placed), wide_op = with_wide_operands(narrow_op, scratch);
            const auto narrow = operand_list(narrow_op), wide = operand_list(wide_op);
            const auto counts = operand_counts(narrow_op);
            for (size_t i = 0; i < 2; ++i) run(op::Cast{counts[i], {*narrow[i]}, {*wide[i]}}, nullptr);
            inner.run(wide_op, scratch.take<std::byte>(0));
            if (narrow[2]->dtype == DType::bf16) run(op::Cast{counts[2], {*wide[2]}, {*narrow[2]}}, nullptr);
          }};
}

}  // namespace tacit::cpu
