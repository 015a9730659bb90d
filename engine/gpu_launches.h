// How many kernels a GPU launches for an op, known without one.
#pragma once

#include "engine/op.h"
#include "engine/speedups.h"

namespace tacit {

// A call of cuDNN or cuBLASLt counts as one, and a collective as none. Sums are taken to be long enough to be split.
// It covers the ops of the workloads of `tacit plan`.
int gpu_launches(const Op& op, const Speedups& speedups);

}  // namespace tacit
