// Batch norm's summing passes, forwards and backwards. Bound by memory.
//
// Blocks split a segment's rows, and their sums are then added in a fixed order: by the blocks that finish last, or
// without counters of arrivals by a second launch. Leaving that to the applying pass would have each of its blocks
// read every split's sums, which for most layers are more bytes than the tensor.
#include "kernels/cuda/batch_norm.cuh"
#include "kernels/ops/batch_norm.h"
#include "kernels/ops/gpu_fusions.h"

namespace tacit::cuda {
namespace {

// What is summed for one channel: two numbers, or with a shortcut three.
template <class Op>
struct Sums {
  static constexpr int count = std::is_same_v<Op, op::PairedBatchNormGradSums> ? 3 : 2;
  float values[count];
};

TACIT_HOST_DEVICE const op::Segments& segments_of(const op::PairedBatchNormGradSums& op) { return op.main.segments; }

template <class Op>
TACIT_HOST_DEVICE const op::Segments& segments_of(const Op& op) {
  return op.segments;
}

// `sums` are of x - pivot and its square, and the mean's entry holds the pivot.
__device__ void finish(const op::BatchNormMoments& op, int64_t segment, int64_t channel, const float (&sums)[2]) {
  const auto moments = entry(op.moments, op.segments, segment, channel);
  const auto rows = static_cast<float>(op.segments.rows);
  const float offset = sums[0] / rows;
  moments.first = load_from_another_block(&moments.first) + offset;
  moments.second = relu(sums[1] / rows - offset * offset);
}

// `sums` are of g and g (x - mean).
__device__ void finish(const op::BatchNormGradSums& op, int64_t segment, int64_t channel, const float (&sums)[2]) {
  const auto result = entry(op.sums, op.segments, segment, channel);
  result.first = sums[0];
  result.second = sums[1] * entry(op.saved, op.segments, segment, channel).second;
}

__device__ void finish(const op::PairedBatchNormGradSums& op, int64_t segment, int64_t channel,
                       const float (&sums)[3]) {
  finish(op.main, segment, channel, {sums[0], sums[1]});
  finish({.segments = op.main.segments, .saved = op.saved, .sums = op.sums}, segment, channel, {sums[0], sums[2]});
}

// ---- Adding up the splits ----

// Each split's sums, in scratch. Neighbours in memory are what the threads that add them read together.
struct Partials {
  float* sums;
  uint32_t* arrivals;  // Or null.
  int64_t splits, channels;

  template <class Op>
  __device__ float* at(int64_t segment, int which, int64_t split, int64_t channel) const {
    return sums + (segment * Sums<Op>::count + which) * splits * channels +
           (arrivals != nullptr ? split * channels + channel : channel * splits + split);
  }

  template <class Op>
  __device__ __forceinline__ void add_to(Sums<Op>& total, int64_t segment, int64_t split, int64_t channel) const {
#pragma unroll
    for (int i = 0; i < Sums<Op>::count; ++i)
      total.values[i] += load_from_another_block(at<Op>(segment, i, split, channel));
  }

  // This block's sums for the thread's own channel.
  template <class Op>
  __device__ __forceinline__ void store(const Sums<Op>& own, int64_t split) const {
#pragma unroll
    for (int i = 0; i < Sums<Op>::count; ++i) *at<Op>(blockIdx.z, i, split, own_channel()) = own.values[i];
  }
};

template <class Op>
struct BlockSums {
  Float8 of_threads[Sums<Op>::count][block_threads];
  bool is_last;
};

// The splits are the leaves of a tree. The last block to arrive at a node adds its children in order, leaves the total
// in the first one's place, and goes on up; the others end, and none waits. Returns whether this one reached the root.
template <class Op>
__device__ __forceinline__ bool merge_splits(const Partials& partials, bool owner, Sums<Op>& sums, bool& is_last) {
  constexpr int fan = 24;  // Two levels serve an H100's 528 blocks.
  const int splits = static_cast<int>(gridDim.y);
  uint32_t* arrivals = partials.arrivals + (blockIdx.z * gridDim.x + blockIdx.x) * gridDim.y;
  for (int stride = 1; stride < splits; stride *= fan) {
    const int first = static_cast<int>(blockIdx.y) / (stride * fan) * (stride * fan);
    const int children = std::min(static_cast<int>(ceil_div(splits - first, stride)), int{fan});
    if (children == 1) continue;
    __syncthreads();
    if (thread_in_block() == 0)
      is_last = arrive(arrivals + first + stride, children);  // No two nodes share a second child.
    __syncthreads();
    if (!is_last) return false;
    if (!owner) continue;
    sums = {};
#pragma unroll 8
    for (int child = 0; child < children; ++child)
      partials.add_to(sums, blockIdx.z, first + child * stride, own_channel());
    partials.store(sums, first);
  }
  return true;
}

// A warp for each channel of each segment.
template <class Op>
__global__ void sum_splits(Op op, Partials partials) {
  const int64_t warp = thread_number() / warp_lanes, segment = warp / partials.channels;
  if (segment >= segments_of(op).count) return;
  const int64_t lane = threadIdx.x % warp_lanes, channel = warp % partials.channels;
  Sums<Op> sums{};
  for (int64_t split = lane; split < partials.splits; split += warp_lanes)
    partials.add_to(sums, segment, split, channel);
#pragma unroll
  for (float& value : sums.values) value = warp_sum(value);
  if (lane == 0) finish(op, segment, channel, sums.values);
}

// Adds up the threads' sums, and then the splits'.
template <class Op>
__device__ __forceinline__ void sum_block(const Op& op, const Float8 (&own)[Sums<Op>::count],
                                          const Partials& partials) {
  BlockSums<Op>& shared = *shared_memory<BlockSums<Op>>();
#pragma unroll
  for (int i = 0; i < Sums<Op>::count; ++i) shared.of_threads[i][thread_in_block()] = own[i];
  __syncthreads();
  const bool owner = owns_channel(segments_of(op));
  Sums<Op> sums{};
  if (owner) {
#pragma unroll
    for (int i = 0; i < Sums<Op>::count; ++i) sums.values[i] = own_channel_total(shared.of_threads[i]);
  }
  if (gridDim.y > 1) {
    if (owner) partials.store(sums, blockIdx.y);
    if (partials.arrivals == nullptr || !merge_splits(partials, owner, sums, shared.is_last)) return;
  }
  if (owner) finish(op, blockIdx.z, own_channel(), sums.values);
}

// ---- The passes ----

// A value near the mean: that of four rows spread over the segment. Sums taken about it do not cancel however far
// the mean is from 0. Every block finds the same one, so their sums simply add.
template <class Access, int Batch>
__device__ __forceinline__ Float8 find_pivot(const op::BatchNormMoments& op, const Walk<Access, Batch>& walk) {
  Float8 pivot{};
#pragma unroll
  for (int ninths = 1; ninths < 9; ninths += 2) {
    const Float8 x = Access::widen(Access::load(op.x, walk.place(walk.pack_in_row(op.segments.rows * ninths / 9))));
#pragma unroll
    for (int i = 0; i < pack_size; ++i) pivot[i] = fmaf(x[i], 0.25F, pivot[i]);
  }
  return pivot;
}

// Reads x once. With no other tensor to keep in flight, it loads twice as many packs at a time.
template <class Access>
__global__ void __launch_bounds__(block_threads, resident_blocks)
    sum_moments(op::BatchNormMoments op, Partials partials) {
  const Walk<Access, Access::whole ? 2 * Access::batch : 1> walk(op.segments, blockIdx.z);
  Float8 pivot{}, sum{}, squares{};
  const auto load = [&](int64_t pack) { return Access::load(op.x, walk.place(pack)); };
  const auto add = [&](int64_t /*pack*/, const typename Access::Raw& raw) {
    const Float8 x = Access::widen(raw);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      const float offset = x[i] - pivot[i];
      sum[i] += offset;
      squares[i] = fmaf(offset, offset, squares[i]);
    }
  };
  if (walk.active()) {
    pivot = find_pivot(op, walk);
    if (blockIdx.y == 0 && threadIdx.y == 0) Access::Fp32::store(op.moments, walk.place_in_table(blockIdx.z), pivot);
    walk.forwards(load, add);
  }
  sum_block(op, {sum, squares}, partials);
}

__device__ const op::BatchNormGradSums& main_of(const op::BatchNormGradSums* op) { return *op; }
__device__ const op::BatchNormGradSums& main_of(const op::PairedBatchNormGradSums* op) { return op->main; }

// Fuses the sum of two incoming gradients, ReLU's gradient, the residual's, and a shortcut's sums.
template <class Access, class Op>
__global__ void __launch_bounds__(block_threads, resident_blocks) sum_gradients(Op whole, Partials partials) {
  constexpr bool paired = std::is_same_v<Op, op::PairedBatchNormGradSums>;
  const op::BatchNormGradSums& op = main_of(&whole);
  using Raw = typename Access::Raw;
  struct Loaded {
    Raw dy, dy2, x, shortcut;
    uint32_t mask;
  };
  const Walk<Access, paired ? (Access::batch + 1) / 2 : Access::batch> walk(op.segments, blockIdx.z);
  Float8 mean{}, shortcut_mean{}, sums[Sums<Op>::count]{};
  const auto load = [&](int64_t pack) {
    const Place place = walk.place(pack);
    Loaded loaded{Access::load(op.dy, place), op.dy2 ? Access::load(op.dy2, place) : Raw{}, Access::load(op.x, place),
                  Raw{}, load_mask(op.mask, pack)};
    if constexpr (paired) loaded.shortcut = Access::load(whole.x, place);
    return loaded;
  };
  const auto add = [&](int64_t pack, const Loaded& loaded) {
    const Float8 x = Access::widen(loaded.x), shortcut = Access::widen(loaded.shortcut);
    Float8 g = Access::widen(loaded.dy);
    if (op.dy2) g += Access::widen(loaded.dy2);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      g[i] = masked(g[i], loaded.mask, i);
      sums[0][i] += g[i];
      sums[1][i] = fmaf(g[i], x[i] - mean[i], sums[1][i]);
      if constexpr (paired) sums[2][i] = fmaf(g[i], shortcut[i] - shortcut_mean[i], sums[2][i]);
    }
    if (op.g) Access::store(op.g, walk.place(pack), g);
  };
  if (walk.active()) {
    mean = Access::Fp32::load(op.saved, walk.place_in_table(blockIdx.z));
    if constexpr (paired) shortcut_mean = Access::Fp32::load(whole.saved, walk.place_in_table(blockIdx.z));
    walk.forwards(load, add);
  }
  sum_block(whole, sums, partials);
}

template <class Op>
size_t partials_bytes(const Op& op, const DeviceTraits& device) {
  const op::Segments& segments = segments_of(op);
  const unsigned splits = grid_for(segments, device).blocks.y;
  return splits == 1 ? 0 : segments.count * segments.channels * splits * sizeof(Sums<Op>);
}

template <class Op>
void launch_sums(void (*kernel)(Op, Partials), const Op& op, const Launch& launch) {
  const op::Segments& segments = segments_of(op);
  Grid grid = grid_for(segments, launch.device);
  grid.shared_bytes = sizeof(BlockSums<Op>);
  const Partials partials{static_cast<float*>(launch.scratch), launch.arrivals, grid.blocks.y, segments.channels};
  launch_kernel(kernel, grid, launch, op, partials);
  if (partials.splits == 1 || partials.arrivals != nullptr) return;
  launch_kernel(sum_splits<Op>, thread_per_item(segments.count * segments.channels * warp_lanes), launch, op, partials);
}

}  // namespace

size_t scratch_bytes(const op::BatchNormMoments& op, const DeviceTraits& device) { return partials_bytes(op, device); }
size_t scratch_bytes(const op::BatchNormGradSums& op, const DeviceTraits& device) { return partials_bytes(op, device); }

size_t scratch_bytes(const op::PairedBatchNormGradSums& op, const DeviceTraits& device) {
  return partials_bytes(op, device);
}

void run(const op::BatchNormMoments& op, const Launch& launch) {
  with_access(op.x.dtype, op.segments.channels,
              [&](auto access) { launch_sums(sum_moments<decltype(access)>, op, launch); });
}

void run(const op::BatchNormGradSums& op, const Launch& launch) {
  with_access(op.x.dtype, op.segments.channels,
              [&](auto access) { launch_sums(sum_gradients<decltype(access), op::BatchNormGradSums>, op, launch); });
}

void run(const op::PairedBatchNormGradSums& op, const Launch& launch) {
  with_access(op.x.dtype, op.main.segments.channels, [&](auto access) {
    launch_sums(sum_gradients<decltype(access), op::PairedBatchNormGradSums>, op, launch);
  });
}

}  // namespace tacit::cuda
