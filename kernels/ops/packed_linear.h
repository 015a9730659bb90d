// What the pass `pack_linear_layers` makes of a large product with a matrix of weights, on a CPU. The back end
// chooses how to multiply from the type and from `eight_bits`, so the two ops agree in those.
#pragma once

#include "kernels/op.h"

namespace tacit::op {

// Lays w out as this CPU's multipliers read it.
struct PackWeights {
  int64_t inputs, outputs;
  bool transposed;
  bool eight_bits = false;  // Only for transposed bf16.
  In w;                     // float [inputs, outputs], or [outputs, inputs] if transposed
  Out packed;               // fp32 [Backend::packed_words]
  auto operands() { return std::tie(w, packed); }
};

// y = x w + bias, or the GELU of that.
struct PackedLinear {
  int64_t rows, inputs, outputs;
  bool gelu = false, eight_bits = false;
  In x;  // float [rows, inputs]
  In packed;
  In bias;              // optional, fp32 [outputs]
  OptionalOut product;  // x w, as y; only with a GELU
  Out y;                // fp32, or as x: [rows, outputs]
  auto operands() { return std::tie(x, packed, bias, product, y); }
};

}  // namespace tacit::op
