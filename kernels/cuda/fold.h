// The kernels that carry out a Fold, and undo it.
#pragma once

#include "kernels/cuda/launch.h"
#include "kernels/ops/fold.h"

namespace tacit::cuda {

// Both have the same floating type.
void fold(const Fold& shapes, In plain, Out folded, const Launch& launch);
// `plain` has the type of `folded`, or is fp32.
void unfold(const Fold& shapes, In folded, Out plain, const Launch& launch);

}  // namespace tacit::cuda
