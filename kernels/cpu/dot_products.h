// y = a b' in fp32, by our own product: the cosines of a search.
#pragma once

#include "kernels/ops/plain.h"

namespace tacit::cpu {

struct DotProducts {
  // With AVX-512, a last panel of 16 columns would be summed in another order than the rest.
  static bool suits(const op::Matmul& op) { return op.exact && !op.transpose_a && op.transpose_b && op.n % 32 == 0; }
  static size_t scratch_bytes(const op::Matmul& op);
  static void run(const op::Matmul& op, void* scratch);
};

}  // namespace tacit::cpu
