// The hand-written CUDA kernels, as plain C++ sees them: every op but convolutions and Matmul.
//
// `run` only launches kernels on the given stream. It never waits, allocates or copies, so a CUDA
// graph can capture it. It throws std::runtime_error if a launch is refused.
#pragma once

#include <cstddef>

#include "kernels/ops.h"
#include "kernels/views.h"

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

void run(const op::Fill& op, const Launch& launch);
void run(const op::Cast& op, const Launch& launch);
void run(const op::Unary& op, const Launch& launch);
void run(const op::Binary& op, const Launch& launch);
void run(const op::Reduce& op, const Launch& launch);
void run(const op::Broadcast& op, const Launch& launch);
void run(const op::Slice& op, const Launch& launch);
void run(const op::Concat& op, const Launch& launch);
void run(const op::GatherRows& op, const Launch& launch);
void run(const op::ScatterAddRows& op, const Launch& launch);
void run(const op::RenderViews& op, const Launch& launch);
void run(const op::Standardize& op, const Launch& launch);
void run(const op::MaxPool& op, const Launch& launch);
void run(const op::MaxPoolGrad& op, const Launch& launch);
void run(const op::MeanPool& op, const Launch& launch);
void run(const op::MeanPoolGrad& op, const Launch& launch);
void run(const op::BatchNormMoments& op, const Launch& launch);
void run(const op::BatchNorm& op, const Launch& launch);
void run(const op::BatchNormGradSums& op, const Launch& launch);
void run(const op::BatchNormGrad& op, const Launch& launch);
void run(const op::L2Normalize& op, const Launch& launch);
void run(const op::L2NormalizeGrad& op, const Launch& launch);
void run(const op::InfoNce& op, const Launch& launch);
void run(const op::Assign& op, const Launch& launch);
void run(const op::QueuePush& op, const Launch& launch);
void run(const op::Sgd& op, const Launch& launch);
void run(const op::AllFinite& op, const Launch& launch);

size_t scratch_bytes(const op::RenderViews& op, const DeviceTraits& device);
size_t scratch_bytes(const op::BatchNormMoments& op, const DeviceTraits& device);
size_t scratch_bytes(const op::BatchNormGradSums& op, const DeviceTraits& device);
size_t scratch_bytes(const op::InfoNce& op, const DeviceTraits& device);
size_t scratch_bytes(const op::Sgd& op, const DeviceTraits& device);
size_t scratch_bytes(const op::AllFinite& op, const DeviceTraits& device);

// The other ops need none.
template <class Op>
size_t scratch_bytes(const Op& /*op*/, const DeviceTraits& /*device*/) {
  return 0;
}

template <class Op>
concept HasKernel = requires(const Op& op, const Launch& launch) {
  run(op, launch);
};

}  // namespace tacit::cuda
