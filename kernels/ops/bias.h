// A bias for each channel, with what usually follows it.
#pragma once

#include "kernels/op.h"

namespace tacit::op {

enum class Activation : uint8_t { none, relu };  // relu keeps a NaN.

// y = activation(x + bias + residual)
struct Bias {
  int64_t rows, channels;
  Activation activation;
  In x;         // float [rows, channels]
  In bias;      // fp32 [channels]
  In residual;  // optional, as x
  Out y;
  auto operands() { return std::tie(x, bias, residual, y); }
  auto in_place() { return std::tie(y, x); }
};

// With g = dy times the activation's slope, which y tells. Without an activation g is dy, and y and dx are absent.
struct BiasGrad {
  int64_t rows, channels;
  Activation activation;
  In dy, y;
  OptionalOut dx;  // g, which is also the residual's gradient
  Out dbias;       // fp32 [channels]: the sum of g's rows
  auto operands() { return std::tie(dy, y, dx, dbias); }
  auto in_place() { return std::tie(dx, dy); }
};

}  // namespace tacit::op

TACIT_KERNELS(Bias)
TACIT_KERNELS(BiasGrad)
TACIT_CPU_SCRATCH(BiasGrad)
TACIT_CUDA_SCRATCH(BiasGrad)
