// Batch norm's applying passes, in groups, fused with the residual, ReLU and its bit mask. Bound by memory.
//
// They run backwards, to start on the rows that the summing pass left in the L2 cache. Their grids have one more layer,
// at z = 0, for the results that span all segments.
#include "kernels/cuda/batch_norm.cuh"
#include "kernels/ops/batch_norm.h"
#include "kernels/ops/gpu_fusions.h"

namespace tacit::cuda {
namespace {

// The first table entry of a local segment's group.
__device__ __forceinline__ int64_t group_start(const op::Segments& segments, int64_t segment) {
  return (segments.first + segment) / segments.per_group * segments.per_group;
}

__device__ __forceinline__ int64_t segment_from_last() { return gridDim.z - 1 - blockIdx.z; }

// Each channel's thread works out its coefficients and leaves them here for the threads that stream its pack.
struct Coefficients {
  Float8 mean[warp_lanes], gain[warp_lanes], shift[warp_lanes], slope[warp_lanes];

  __device__ void set(float own_mean, float own_gain, float own_shift, float own_slope = 0) {
    const int pack = thread_in_block() / pack_size, element = thread_in_block() % pack_size;
    mean[pack][element] = own_mean;
    gain[pack][element] = own_gain;
    shift[pack][element] = own_shift;
    slope[pack][element] = own_slope;
  }
};

struct Moments {
  float mean, variance;
};

// Segments are equally large, so a group's variance is the mean of theirs plus the variance of their means.
__device__ Moments group_moments(const op::BatchNorm& op, int64_t segment, int64_t channel) {
  const int64_t start = group_start(op.segments, segment);
  const auto leader = entry(op.moments, op.segments, start, channel);
  float offsets = 0, squares = leader.second;
#pragma unroll 1
  for (int64_t other = start + 1; other < start + op.segments.per_group; ++other) {
    const auto moments = entry(op.moments, op.segments, other, channel);
    const float offset = moments.first - leader.first;
    offsets += offset;
    squares += fmaf(offset, offset, moments.second);
  }
  const float share = 1 / static_cast<float>(op.segments.per_group), offset = offsets * share;
  return {leader.first + offset, relu(squares * share - offset * offset)};
}

__device__ void update_running_moments(const op::BatchNorm& op, int64_t channel) {
  Moments sum{};
#pragma unroll 1
  for (int64_t segment = 0; segment < op.segments.count; ++segment) {
    const Moments group = group_moments(op, segment, channel);
    sum.mean += group.mean;
    sum.variance += group.variance;
  }
  const auto count = static_cast<float>(op.segments.count), momentum = static_cast<float>(op.momentum);
  const auto n = static_cast<float>(op.moment_rows * op.segments.per_group);
  float& mean = op.running_mean.as<float>()[channel];
  float& variance = op.running_var.as<float>()[channel];
  mean += momentum * (sum.mean / count - mean);
  variance += momentum * (sum.variance / count * n / fmaxf(n - 1, 1) - variance);
}

__device__ __forceinline__ uint8_t mask_of(const Float8& y) {
  uint32_t mask = 0;
#pragma unroll
  for (int i = 0; i < pack_size; ++i) mask |= y[i] > 0.F ? 1U << i : 0U;
  return static_cast<uint8_t>(mask);
}

// For the thread's own channel. The first split also saves what the backward pass needs.
__device__ __forceinline__ void set_coefficients(const op::BatchNorm& op, int64_t segment, Coefficients& shared) {
  const int64_t channel = own_channel();
  const Moments group = group_moments(op, segment, channel);
  const float scale = 1 / sqrtf(group.variance + static_cast<float>(op.epsilon));
  shared.set(group.mean, op.gamma.as<float>()[channel] * scale, op.beta.as<float>()[channel]);
  if (!op.saved || blockIdx.y != 0) return;
  const auto saved = entry(op.saved, op.segments, segment, channel);
  saved.first = group.mean;
  saved.second = scale;
}

// Fuses the merging of a group's moments, the running moments, scale and shift, residual, ReLU and mask. If paired, it
// also normalises the residual, which is then the shortcut's x.
template <class Access, bool Paired>
__global__ void __launch_bounds__(block_threads, resident_blocks) normalize(op::PairedBatchNorm pair) {
  const op::BatchNorm &op = pair.main, &shortcut = pair.shortcut;
  if (blockIdx.z == 0) {
    if (blockIdx.y != 0 || !owns_channel(op.segments)) return;
    if (op.running_mean) update_running_moments(op, own_channel());
    if (Paired && shortcut.running_mean) update_running_moments(shortcut, own_channel());
    return;
  }
  const int64_t segment = segment_from_last();
  Coefficients* shared = shared_memory<Coefficients>();  // [2]
  if (owns_channel(op.segments)) {
    set_coefficients(op, segment, shared[0]);
    if constexpr (Paired) set_coefficients(shortcut, segment, shared[1]);
  }
  __syncthreads();
  const Float8 mean = shared[0].mean[threadIdx.x], gain = shared[0].gain[threadIdx.x];
  Float8 shift = shared[0].shift[threadIdx.x], shortcut_mean{}, shortcut_gain{};
  if constexpr (Paired) {
    shortcut_mean = shared[1].mean[threadIdx.x];
    shortcut_gain = shared[1].gain[threadIdx.x];
    shift += shared[1].shift[threadIdx.x];
  }
  const In residual = Paired ? shortcut.x : op.residual;
  const float floor = op.relu ? 0.F : -INFINITY;

  using Raw = typename Access::Raw;
  struct Loaded {
    Raw x, residual;
  };
  const Walk<Access> walk(op.segments, segment);
  const auto load = [&](int64_t pack) {
    const Place place = walk.place(pack);
    return Loaded{Access::load(op.x, place), residual ? Access::load(residual, place) : Raw{}};
  };
  const auto apply = [&](int64_t pack, const Loaded& loaded) {
    Float8 y = Access::widen(loaded.x);
    const Float8 other = Access::widen(loaded.residual);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      y[i] = fmaf(y[i] - mean[i], gain[i], shift[i]);
      y[i] = Paired ? fmaf(other[i] - shortcut_mean[i], shortcut_gain[i], y[i]) : y[i] + other[i];
      y[i] = at_least(y[i], floor);
    }
    Access::store(op.y, walk.place(pack), y);
    if (op.mask) op.mask.as<uint8_t>()[pack] = mask_of(y);
  };
  if (walk.active()) walk.backwards(load, apply);
}

__device__ float2 sum_entries(const op::BatchNormGrad& op, int64_t start, int64_t count, int64_t channel) {
  float2 total{};
#pragma unroll 4
  for (int64_t segment = start; segment < start + count; ++segment) {
    const auto sums = entry(op.sums, op.segments, segment, channel);
    total.x += sums.first;
    total.y += sums.second;
  }
  return total;
}

// dx = gain g + slope (x - mean) + shift. Fuses ReLU's gradient, the group's means, dgamma and dbeta.
template <class Access>
__global__ void __launch_bounds__(block_threads, resident_blocks) input_gradient(op::BatchNormGrad op) {
  if (blockIdx.z == 0) {
    if (blockIdx.y == 0 && owns_channel(op.segments)) {
      const float2 local = sum_entries(op, op.segments.first, op.segments.count, own_channel());
      op.dbeta.as<float>()[own_channel()] = local.x;
      op.dgamma.as<float>()[own_channel()] = local.y;
    }
    return;
  }
  const int64_t segment = segment_from_last();
  Coefficients& shared = *shared_memory<Coefficients>();
  if (owns_channel(op.segments)) {
    const int64_t channel = own_channel(), per_group = op.segments.per_group;
    const auto saved = entry(op.saved, op.segments, segment, channel);
    const float gain = op.gamma.as<float>()[channel] * saved.second;
    const float2 group = sum_entries(op, group_start(op.segments, segment), op.frozen ? 0 : per_group, channel);
    const float share = -gain / static_cast<float>(op.segments.rows * per_group);
    shared.set(saved.first, gain, share * group.x, share * group.y * saved.second);
  }
  __syncthreads();
  const Float8 mean = shared.mean[threadIdx.x], gain = shared.gain[threadIdx.x];
  const Float8 shift = shared.shift[threadIdx.x], slope = shared.slope[threadIdx.x];

  using Raw = typename Access::Raw;
  struct Loaded {
    Raw dy, x;
    uint32_t mask;
  };
  const Walk<Access> walk(op.segments, segment);
  const auto load = [&](int64_t pack) {
    const Place place = walk.place(pack);
    return Loaded{Access::load(op.dy, place), op.frozen ? Raw{} : Access::load(op.x, place), load_mask(op.mask, pack)};
  };
  const auto apply = [&](int64_t pack, const Loaded& loaded) {
    const Float8 dy = Access::widen(loaded.dy), x = Access::widen(loaded.x);
    Float8 dx;
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      dx[i] = fmaf(gain[i], masked(dy[i], loaded.mask, i), fmaf(slope[i], x[i] - mean[i], shift[i]));
    }
    Access::store(op.dx, walk.place(pack), dx);
  };
  if (walk.active()) walk.backwards(load, apply);
}

template <class Op>
void launch_apply(void (*kernel)(Op), const Op& op, const op::Segments& segments, const Launch& launch) {
  Grid grid = grid_for(segments, launch.device);
  grid.blocks.z += 1;
  grid.shared_bytes = 2 * sizeof(Coefficients);
  launch_kernel(kernel, grid, launch, op);
}

}  // namespace

void run(const op::BatchNorm& op, const Launch& launch) {
  with_access(op.x.dtype, op.segments.channels, [&](auto access) {
    launch_apply(normalize<decltype(access), false>, op::PairedBatchNorm{op}, op.segments, launch);
  });
}

void run(const op::PairedBatchNorm& op, const Launch& launch) {
  with_access(op.main.x.dtype, op.main.segments.channels,
              [&](auto access) { launch_apply(normalize<decltype(access), true>, op, op.main.segments, launch); });
}

void run(const op::BatchNormGrad& op, const Launch& launch) {
  with_access(op.x.dtype, op.segments.channels,
              [&](auto access) { launch_apply(input_gradient<decltype(access)>, op, op.segments, launch); });
}

}  // namespace tacit::cuda
