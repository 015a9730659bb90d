// y = a' b in fp32, summed over many rows, by our own product: the weight gradient of a linear layer on tokens.
#pragma once

#include "kernels/ops/plain.h"

namespace tacit::cpu {

struct OuterProducts {
  static bool suits(const op::Matmul& op) {
    return op.a.dtype == DType::f32 && op.transpose_a && !op.transpose_b && op.n % 16 == 0 && op.k >= 128;
  }
  static size_t scratch_bytes(const op::Matmul& op);
  static void run(const op::Matmul& op, void* scratch);
};

}  // namespace tacit::cpu
