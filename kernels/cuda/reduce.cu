// Sums along one axis of fp32 tensors, alone or fused with a row's normalisation. The tensors of a
// loss are small, so launch latency bounds these kernels.
#include <bit>

#include "kernels/cuda/packs.cuh"
#include "kernels/ops/contrastive.h"
#include "kernels/ops/plain.h"

namespace tacit::cuda {
namespace {

// A block reduces blockDim.x neighbouring columns, and its blockDim.y threads, a power of two, share each.
__global__ void reduce(op::Reduce op) {
  const bool sum = op.kind == op::Reduce::Kind::sum;
  const auto combine = [sum](float a, float b) { return sum ? a + b : b > a || b != b ? b : a; };
  const int64_t tiles = ceil_div(op.inner, blockDim.x);
  const int64_t outer = blockIdx.x / tiles, column = blockIdx.x % tiles * blockDim.x + threadIdx.x;

  float value = sum ? 0.F : -INFINITY;
  if (column < op.inner) {
    const float* x = op.x.as<float>() + outer * op.length * op.inner + column;
    for (int64_t i = threadIdx.y; i < op.length; i += blockDim.y) value = combine(value, x[i * op.inner]);
  }
  float* own = shared_memory<float>() + threadIdx.y * blockDim.x + threadIdx.x;
  *own = value;
  for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.y < half) *own = combine(*own, own[half * blockDim.x]);
  }
  if (column >= op.inner) return;
  if (threadIdx.y == 0) op.y.as<float>()[outer * op.inner + column] = *own;
}

// Each pack of the output scans the whole index, which fixes the order of its sums without atomics. The scans bound it.
__global__ void scatter_add_rows(op::ScatterAddRows op) {
  const int64_t packs = ceil_div(op.width, pack_size);
  const int64_t target = thread_number() / packs, column = thread_number() % packs * pack_size;
  if (target >= op.y_rows) return;
  Float8 sum{};
  for (int64_t row = 0; row < op.rows; ++row) {
    if (op.index.as<int32_t>()[row] == target) sum += load_pack(op.x, place_in_row(row, op.width, column));
  }
  store_pack(op.y, place_in_row(target, op.width, column), sum);
}

// The whole warp takes part.
__device__ float warp_dot(const float* a, const float* b, int64_t width) {
  float sum = 0;
  for (int64_t i = threadIdx.x % warp_lanes; i < width; i += warp_lanes) sum = fmaf(a[i], b[i], sum);
  return warp_sum(sum);
}

// A warp for each row, which it reads a second time from the cache.
__global__ void l2_normalize(op::L2Normalize op) {
  const int64_t row = thread_number() / warp_lanes, lane = threadIdx.x % warp_lanes;
  if (row >= op.rows) return;
  const float* x = op.x.as<float>() + row * op.width;
  const float inverse = 1 / at_least(sqrtf(warp_dot(x, x, op.width)), static_cast<float>(op::L2Normalize::floor));
  for (int64_t i = lane; i < op.width; i += warp_lanes) op.y.as<float>()[row * op.width + i] = x[i] * inverse;
  if (op.inverse_norm && lane == 0) op.inverse_norm.as<float>()[row] = inverse;
}

__global__ void l2_normalize_grad(op::L2NormalizeGrad op) {
  const int64_t row = thread_number() / warp_lanes, lane = threadIdx.x % warp_lanes;
  if (row >= op.rows) return;
  const float* dy = op.dy.as<float>() + row * op.width;
  const float* y = op.y.as<float>() + row * op.width;
  const float along = warp_dot(y, dy, op.width), inverse = op.inverse_norm.as<float>()[row];
  for (int64_t i = lane; i < op.width; i += warp_lanes) {
    op.dx.as<float>()[row * op.width + i] = (dy[i] - y[i] * along) * inverse;
  }
}

int64_t power_of_two_for(int64_t count, int64_t most) {
  return std::min<int64_t>(std::bit_ceil<uint64_t>(count), most);
}

}  // namespace

void run(const op::Reduce& op, const Launch& launch) {
  const int64_t columns = power_of_two_for(op.inner, warp_lanes);
  const int64_t sharers = power_of_two_for(op.length, block_threads / columns);
  const Grid grid{dim3(op.outer * ceil_div(op.inner, columns)), dim3(columns, sharers),
                  columns * sharers * sizeof(float)};
  launch_kernel(reduce, grid, launch, op);
}

void run(const op::ScatterAddRows& op, const Launch& launch) {
  launch_kernel(scatter_add_rows, thread_per_item(op.y_rows * ceil_div(op.width, pack_size)), launch, op);
}

void run(const op::L2Normalize& op, const Launch& launch) {
  launch_kernel(l2_normalize, thread_per_item(op.rows * warp_lanes), launch, op);
}

void run(const op::L2NormalizeGrad& op, const Launch& launch) {
  launch_kernel(l2_normalize_grad, thread_per_item(op.rows * warp_lanes), launch, op);
}

}  // namespace tacit::cuda
