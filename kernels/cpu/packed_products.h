// The ops that are one whole product of gemm.h, or a few: matrix products, linear layers and convolutions.
#pragma once

#include "kernels/cpu/multiplier.h"
#include "kernels/ops/conv_moments.h"
#include "kernels/ops/image.h"
#include "kernels/ops/packed_linear.h"
#include "kernels/ops/plain.h"

namespace tacit::cpu {

// Each runs its op if it is given scratch, and returns how much it needs.
size_t by_multiplier(const op::PackWeights& op, const Multiplier& multiplier, void* scratch);
size_t by_multiplier(const op::PackedLinear& op, const Multiplier& multiplier, void* scratch);
// If a is transposed, b must not be, and y must be fp32.
size_t by_multiplier(const op::Matmul& op, const Multiplier& multiplier, void* scratch);
size_t by_multiplier(const op::Conv& op, const Multiplier& multiplier, void* scratch);
size_t by_multiplier(const op::ConvMoments& op, const Multiplier& multiplier, void* memory);
size_t by_multiplier(const op::ConvDataGrad& op, const Multiplier& multiplier, void* scratch);
size_t by_multiplier(const op::ConvWeightGrad& op, const Multiplier& multiplier, void* scratch);

}  // namespace tacit::cpu
