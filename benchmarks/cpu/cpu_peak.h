// What this machine's cores can do at best, on the calling thread's count of threads.
#pragma once

#include "kernels/dtype.h"

namespace tacit::cpu {

// Runs multiply-adds that touch no memory, for a few milliseconds. Returns the floating-point operations done.
// bf16 runs as fp32 where the CPU cannot multiply it.
double saturate_multipliers(DType dtype);

}  // namespace tacit::cpu
