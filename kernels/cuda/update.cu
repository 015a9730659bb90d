// The end of a step: the overflow check and the queue. Bound by memory.
#include "kernels/cuda/packs.cuh"
#include "kernels/ops/update.h"
#include "kernels/scalars.h"

namespace tacit::cuda {
namespace {

// A grid that strides over a flat tensor's packs. Each block leaves one partial sum in the scratch.
Grid striding_grid(int64_t count, const DeviceTraits& device) {
  const int64_t blocks = std::clamp<int64_t>(ceil_div(count, block_threads * pack_size), 1, 8 * device.multiprocessors);
  return {.blocks = dim3(blocks), .shared_bytes = block_reduce_bytes};
}

// x * 0 is 0 for a finite x, and a NaN for any other.
__device__ __forceinline__ float sum_times_zero(const Float8& x, float sum) {
#pragma unroll
  for (int i = 0; i < pack_size; ++i) sum = fmaf(x[i], 0.F, sum);
  return sum;
}

__global__ void check_packs(op::AllFinite op, float* partials) {
  const int64_t step = int64_t{gridDim.x} * block_threads * pack_size;
  float sum = 0;
  int64_t index = thread_number() * pack_size;
  for (; index + pack_size <= op.count; index += step) {
    sum = sum_times_zero(Packed<float>::load(op.x, Place{index, pack_size}), sum);
  }
  // Empty, but for the one thread with the tail.
  sum = sum_times_zero(Ragged::load(op.x, place_in_row(0, op.count, index)), sum);
  sum = block_sum(sum, shared_memory<float>());
  if (threadIdx.x == 0) partials[blockIdx.x] = sum;
}

__global__ void check_partials(const float* partials, int count, Out y) {
  float sum = 0;
  for (int i = threadIdx.x; i < count; i += block_threads) sum += partials[i];
  sum = block_sum(sum, shared_memory<float>());
  if (threadIdx.x == 0) *y.as<float>() = static_cast<float>(sum == 0.F);
}

__global__ void write_keys(op::QueuePush op) {
  const int64_t i = thread_number();
  if (i >= op.rows * op.width) return;
  if (!is_enabled<float>(op.enabled)) return;
  const int64_t slot = (*op.position.as<int32_t>() + i / op.width) % op.capacity;
  Ragged::store_one(op.queue, slot * op.width + i % op.width, op.keys.as<float>()[i]);
}

// A launch of its own, as every block of `write_keys` must read the old position.
__global__ void advance_position(op::QueuePush op) {
  int32_t& position = *op.position.as<int32_t>();
  if (is_enabled<float>(op.enabled)) position = static_cast<int32_t>((position + op.rows) % op.capacity);
}

}  // namespace

size_t scratch_bytes(const op::AllFinite& op, const DeviceTraits& device) {
  return striding_grid(op.count, device).blocks.x * sizeof(float);
}

void run(const op::AllFinite& op, const Launch& launch) {
  const Grid grid = striding_grid(op.count, launch.device);
  launch_kernel(check_packs, grid, launch, op, static_cast<float*>(launch.scratch));
  launch_kernel(check_partials, {.blocks = dim3(1), .shared_bytes = block_reduce_bytes}, launch,
                static_cast<const float*>(launch.scratch), static_cast<int>(grid.blocks.x), op.y);
}

void run(const op::QueuePush& op, const Launch& launch) {
  launch_kernel(write_keys, thread_per_item(op.rows * op.width), launch, op);
  launch_kernel(advance_position, {dim3(1), dim3(1)}, launch, op);
}

}  // namespace tacit::cuda
