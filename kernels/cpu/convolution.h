// Our own convolutions. Each algorithm has all three passes, for the shapes that it `accepts`.
// Ask for scratch and run under the same thread count.
#pragma once

#include <cstddef>
#include <variant>

#include "kernels/ops/image.h"

namespace tacit::cpu {

using ConvPass = std::variant<op::Conv, op::ConvDataGrad, op::ConvWeightGrad>;

struct ConvShape {
  op::Window window;
  int64_t filters;
  DType dtype;  // Of the activations.
};

inline ConvShape shape_of(const ConvPass& pass) {
  return std::visit([](auto op) { return ConvShape{op.window, op.filters, std::get<0>(op.operands()).dtype}; }, pass);
}

// F(4x4, 3x3), in fp32 arithmetic: a quarter of the multiplications, for 3x3 windows of stride 1.
struct Winograd {
  static bool accepts(const ConvPass& pass);
  static size_t scratch_bytes(const ConvPass& pass);
  static void run(const ConvPass& pass, void* scratch);
};

// The same for bf16, with the products in 16-bit fixed point: faster than in fp32, and far more exact than in bf16.
struct IntegerWinograd {
  static bool accepts(const ConvPass& pass);
  static size_t scratch_bytes(const ConvPass& pass);
  static void run(const ConvPass& pass, void* scratch);
};

// One matrix product, whose rows are gathered from the input. bf16 needs has_bf16_products().
struct Direct {
  static bool accepts(const ConvPass& pass);
  static size_t scratch_bytes(const ConvPass& pass);
  static void run(const ConvPass& pass, void* scratch);
};

}  // namespace tacit::cpu
