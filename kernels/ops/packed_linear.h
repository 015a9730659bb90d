// What the pass `pack_linear_layers` makes of a large fp32 product with a matrix of weights, on a CPU.
#pragma once

#include "kernels/op.h"

namespace tacit::op {

// Lays w out as this CPU's multipliers read it.
struct PackWeights {
  static constexpr int64_t grain = 16;  // `outputs` is a multiple of it.
  int64_t inputs, outputs;
  bool transposed;
  In w;        // fp32 [inputs, outputs], or [outputs, inputs] if transposed
  Out packed;  // fp32 [packed_floats(inputs, outputs)]
  auto operands() { return std::tie(w, packed); }

  // With room for a few more numbers about each block of a column.
  static constexpr int64_t packed_floats(int64_t inputs, int64_t outputs) {
    return (inputs + inputs / 128 + 5) * outputs;
  }
};

// y = x w + bias, or the GELU of that. All are fp32.
struct PackedLinear {
  int64_t rows, inputs, outputs;
  bool gelu = false;
  In x;  // [rows, inputs]
  In packed;
  In bias;              // optional, [outputs]
  OptionalOut product;  // x w, only with a GELU
  Out y;                // [rows, outputs]
  auto operands() { return std::tie(x, packed, bias, product, y); }
};

}  // namespace tacit::op

TACIT_CPU_KERNEL(PackWeights)
TACIT_CPU_KERNEL(PackedLinear)
TACIT_CPU_SCRATCH(PackedLinear)
