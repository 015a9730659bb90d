// Ops that no graph traces. The passes of engine/gpu_passes.h make them from ordinary ones, so only the CUDA
// back end has kernels for them, and the reference checks them as the ops that they stand for.
#pragma once

#include <vector>

#include "kernels/ops/batch_norm.h"
#include "kernels/ops/image.h"
#include "kernels/ops/plain.h"

namespace tacit::op {

// `main`, with the result of `shortcut` as its residual, which is never stored. They have the same segments, and
// `shortcut` has no y, ReLU, mask or residual.
struct PairedBatchNorm {
  BatchNorm main, shortcut;
  auto operands() { return std::tuple_cat(main.operands(), shortcut.operands()); }
  auto in_place() { return main.in_place(); }
};

// `main`, and the sums of the shortcut's batch norm, whose gradient is main's g.
struct PairedBatchNormGradSums {
  BatchNormGradSums main;
  In x, saved;  // The shortcut's.
  Out sums;
  auto operands() { return std::tuple_cat(main.operands(), std::tie(x, saved, sums)); }
  auto in_place() { return main.in_place(); }
};

// `pool`, where the winner is the x with the largest x * sign(gamma): the one that a batch norm would make largest.
struct SignedMaxPool {
  MaxPool pool;
  In gamma;  // fp32 [channels]
  auto operands() { return std::tuple_cat(pool.operands(), std::tie(gamma)); }
};

// `product`, with a bias added to each row before it is stored. The bias is first rounded to the result's type.
struct BiasedMatmul {
  Matmul product;
  In bias;  // fp32 [n]
  auto operands() { return std::tuple_cat(product.operands(), std::tie(bias)); }
};

// Several casts in one launch.
struct Casts {
  static constexpr size_t most = 64;  // Their operands are a kernel's arguments, of which there may be 4 KiB.
  std::vector<Cast> casts;
  auto operands() { return std::tie(casts); }
};

}  // namespace tacit::op

TACIT_CUDA_KERNEL(PairedBatchNorm)
TACIT_CUDA_KERNEL(PairedBatchNormGradSums)
TACIT_CUDA_KERNEL(SignedMaxPool)
TACIT_CUDA_KERNEL(Casts)
TACIT_CUDA_SCRATCH(PairedBatchNormGradSums)
