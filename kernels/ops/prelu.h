// A rectifier with a learnt slope for each channel (He et al. 2015).
#pragma once

#include "kernels/op.h"

namespace tacit::op {

// With z = x + bias: y = (z > 0 ? z : slope z) + residual
struct Prelu {
  int64_t rows, channels;
  In x;         // float [rows, channels]
  In bias;      // optional, fp32 [channels]
  In slopes;    // fp32 [channels]
  In residual;  // optional, as x
  Out y;
  auto operands() { return std::tie(x, bias, slopes, residual, y); }
  auto in_place() { return std::tie(y, x); }
};

// It reads x, as y cannot tell the sign of z once a slope is 0 or less.
struct PreluGrad {
  int64_t rows, channels;
  In dy, x, bias, slopes;
  Out dx;
  Out sums;  // fp32 [2, channels]: the gradients of the bias, present or not, and of the slopes
  auto operands() { return std::tie(dy, x, bias, slopes, dx, sums); }
  auto in_place() { return std::tie(dx, x); }
};

}  // namespace tacit::op

TACIT_KERNELS(Prelu)
TACIT_KERNELS(PreluGrad)
TACIT_CPU_SCRATCH(PreluGrad)
TACIT_CUDA_SCRATCH(PreluGrad)
