// Updates of state. Each does nothing when its optional `enabled`, fp32 [1], holds 0.
#pragma once

#include "kernels/op.h"

namespace tacit::op {

struct Assign {
  int64_t count;
  In x;  // any type [count]
  In enabled;
  InOut target;
  auto operands() { return std::tie(x, enabled, target); }
};

// queue[(position + i) % capacity] = keys[i], then position = (position + rows) % capacity.
struct QueuePush {
  int64_t rows, width, capacity;  // rows <= capacity
  In keys;                        // fp32 [rows, width]
  In enabled;
  InOut queue;     // float [capacity, width]
  InOut position;  // i32 [1]
  auto operands() { return std::tie(keys, enabled, queue, position); }
};

struct AllFinite {
  int64_t count;
  In x;   // fp32 [count]
  Out y;  // fp32 [1]: 1 if there is no infinity and no NaN, else 0
  auto operands() { return std::tie(x, y); }
};

}  // namespace tacit::op

TACIT_KERNELS(Assign)
TACIT_KERNELS(QueuePush)
TACIT_KERNELS(AllFinite)
TACIT_CUDA_SCRATCH(AllFinite)
