// What a CUDA kernel is given beside its op, as plain C++ sees it.
#pragma once

#include "kernels/op.h"

struct CUstream_st;  // cudaStream_t points to this.

namespace tacit::cuda {

// All that kernel choices and reduction orders depend on, besides the op.
struct DeviceTraits {
  int multiprocessors = 132;
  int compute_capability = 90;  // 10 * major + minor
  bool tensor_cores = true;     // Use mma where the device has it.

  // A reduction is split among blocks until there are this many: two waves of two on each multiprocessor.
  int64_t split_blocks() const { return 4 * int64_t{multiprocessors}; }
};

struct Launch {
  CUstream_st* stream = nullptr;
  void* scratch = nullptr;  // `scratch_bytes` of rubbish, aligned to 256
  DeviceTraits device;
  // Optional: `split_blocks` counters of this stream's own, which are 0 between kernels. They save batch norm a launch.
  uint32_t* arrivals = nullptr;
};

template <class Op>
concept HasKernel = requires(const Op& op, const Launch& launch) {
  run(op, launch);
};

}  // namespace tacit::cuda
