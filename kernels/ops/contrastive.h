// Unit vectors, and InfoNCE against a queue.
#pragma once

#include "kernels/op.h"

namespace tacit::op {

// y = x / max(|x|, floor), row by row.
struct L2Normalize {
  static constexpr double floor = 1e-12;
  int64_t rows, width;
  In x;                      // fp32 [rows, width]
  Out y;                     // fp32
  OptionalOut inverse_norm;  // fp32 [rows]: 1 / max(|x|, floor)
  auto operands() { return std::tie(x, y, inverse_norm); }
};

// dx = (dy - y (y . dy)) * inverse_norm
struct L2NormalizeGrad {
  int64_t rows, width;
  In dy, y, inverse_norm;
  Out dx;
  auto operands() { return std::tie(dy, y, inverse_norm, dx); }
};

// Row i has the logits [q_i . k_i, q_i . queue_0, ...] / temperature, and its target is the first.
// The logits are never stored. Products with the queue may round their other factor to its type.
struct InfoNce {
  int64_t rows, width, keys;
  double temperature;
  In q, k;      // fp32 [rows, width]
  In queue;     // float [keys, width]
  Out loss;     // fp32 [rows]: cross-entropy
  Out correct;  // fp32 [rows]: 1 where no logit exceeds the first, else 0
  Out dq;       // fp32 [rows, width]: d loss_i / d q_i
  auto operands() { return std::tie(q, k, queue, loss, correct, dq); }
};

}  // namespace tacit::op

TACIT_KERNELS(L2Normalize)
TACIT_KERNELS(L2NormalizeGrad)
TACIT_KERNELS(InfoNce)
TACIT_CPU_SCRATCH(InfoNce)
TACIT_CUDA_SCRATCH(InfoNce)
