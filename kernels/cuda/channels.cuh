// How kernels with a coefficient or a sum for each channel walk a tensor of [segments, rows, channels].
//
// A block serves a tile of up to 256 channels of one segment, and shares that segment's rows with the other blocks of
// its split. A thread keeps to one pack of channels, so its coefficients and sums stay in registers.
#pragma once

#include <bit>

#include "kernels/cuda/packs.cuh"
#include "kernels/ops/batch_norm.h"
#include "kernels/ops/plain.h"

namespace tacit::cuda {

// Two blocks fit on a multiprocessor at up to 128 registers a thread: 32 KiB in flight for each tensor read.
constexpr int resident_blocks = 2;

// The grid is [tiles, splits, segments], and a block is [lanes, block_threads / lanes] over [packs, rows].
inline Grid grid_for(const op::Segments& segments, const DeviceTraits& device) {
  constexpr int64_t least_rows_per_thread = 4;
  const int64_t packs = ceil_div(segments.channels, pack_size);
  const int64_t lanes = std::min<int64_t>(std::bit_ceil<uint64_t>(packs), warp_lanes), rows = block_threads / lanes;
  const int64_t tiles = ceil_div(packs, lanes);
  const int64_t to_fill_device = device.split_blocks() / (tiles * segments.count);
  const int64_t splits = std::min(to_fill_device, segments.rows / (rows * least_rows_per_thread));
  return {dim3(tiles, std::max<int64_t>(splits, 1), segments.count), dim3(lanes, rows)};
}

// The packs of a segment that this thread reads and writes. They are numbered through the whole tensor, as are the
// bytes of the mask, so the inner loops find addresses by adding alone.
template <class Access, int Batch = Access::batch>
class Walk {
 public:
  __device__ Walk(const op::Segments& segments, int64_t segment)
      : channels_(segments.channels),
        per_row_(ceil_div(channels_, pack_size)),
        column_(blockIdx.x * blockDim.x + threadIdx.x),
        top_(segment * segments.rows * per_row_ + column_),
        bottom_(top_ + (segments.rows - 1) * per_row_) {}

  // Whether its column lies within the channels. If not, it must touch no tensor.
  __device__ bool active() const { return column_ < per_row_; }
  __device__ int64_t pack_in_row(int64_t row) const { return top_ + row * per_row_; }

  __device__ Place place(int64_t pack) const {
    if constexpr (Access::whole) return {pack * pack_size, pack_size};
    return place_in_row(pack / per_row_, channels_, column_ * pack_size);
  }
  // Its channels' first entries in a table of [segments, 2, channels].
  __device__ Place place_in_table(int64_t segment) const {
    return place_in_row(2 * segment, channels_, column_ * pack_size);
  }

  template <class Load, class Use>
  __device__ __forceinline__ void forwards(Load load, Use use) const {
    const int64_t first = pack_in_row(blockIdx.y * blockDim.y + threadIdx.y);
    for_each_batched<Batch>(first, gridDim.y * blockDim.y * per_row_, bottom_ + 1, load, use);
  }

  template <class Load, class Use>
  __device__ __forceinline__ void backwards(Load load, Use use) const {
    const int64_t mirror = top_ + bottom_;
    forwards([&](int64_t pack) { return load(mirror - pack); },
             [&](int64_t pack, const auto& loaded) { use(mirror - pack, loaded); });
  }

 private:
  int64_t channels_, per_row_, column_, top_, bottom_;
};

// For an op whose tensor is [rows, channels].
template <class Op>
TACIT_HOST_DEVICE op::Segments one_segment(const Op& op) {
  return {1, op.rows, op.channels};
}

template <class Access>
struct LoadedPair {
  typename Access::Raw first, second;
};

// Work that is done once for each channel goes to a thread for each channel of the tile.

__device__ __forceinline__ int tile_channels() { return static_cast<int>(blockDim.x) * pack_size; }
__device__ __forceinline__ int thread_in_block() { return static_cast<int>(threadIdx.y * blockDim.x + threadIdx.x); }
__device__ __forceinline__ int64_t own_channel() { return int64_t{blockIdx.x} * tile_channels() + thread_in_block(); }

// A tile narrower than the block is the only one, so the spare threads lie past the last channel too.
__device__ __forceinline__ bool owns_channel(const op::Segments& segments) { return own_channel() < segments.channels; }

// `sums` holds a pack for each thread of the block.
__device__ __forceinline__ float own_channel_total(const Float8* sums) {
  float total = 0;
  for (unsigned thread = thread_in_block() / pack_size; thread < block_threads; thread += blockDim.x) {
    total += sums[thread][thread_in_block() % pack_size];
  }
  return total;
}

// Ends a kernel of `sum_by_channel`: adds up the block's packs into its split of `sums`. Every thread takes part.
template <int Vectors>
__device__ __forceinline__ void write_channel_sums(const op::Segments& segments, const Float8 (&own)[Vectors],
                                                   float* sums) {
  Float8* shared = shared_memory<Float8>();  // [vectors, threads]
#pragma unroll
  for (int v = 0; v < Vectors; ++v) shared[v * block_threads + thread_in_block()] = own[v];
  __syncthreads();
  if (!owns_channel(segments)) return;
  for (int v = 0; v < Vectors; ++v) {
    sums[(Vectors * blockIdx.y + v) * segments.channels + own_channel()] =
        own_channel_total(shared + v * block_threads);
  }
}

// The scratch of `sum_by_channel`.
template <class Op>
size_t channel_sums_bytes(const Op& op, int64_t vectors, const DeviceTraits& device) {
  const int64_t splits = grid_for(one_segment(op), device).blocks.y;
  return splits > 1 ? splits * vectors * op.channels * sizeof(float) : 0;
}

// Launches a kernel that writes sums [splits, vectors, channels], and adds up the splits. It gets `vectors` packs of
// shared memory for each thread.
template <class Op>
void sum_by_channel(void (*kernel)(Op, float*), const Op& op, int64_t vectors, const Out& totals,
                    const Launch& launch) {
  Grid grid = grid_for(one_segment(op), launch.device);
  grid.shared_bytes = vectors * block_threads * sizeof(Float8);
  const int64_t splits = grid.blocks.y;
  auto* sums = static_cast<float*>(splits > 1 ? launch.scratch : totals.data);
  launch_kernel(kernel, grid, launch, op, sums);
  if (splits == 1) return;
  run(op::Reduce{op::Reduce::Kind::sum, 1, splits, vectors * op.channels, {{sums, DType::f32}}, totals}, launch);
}

}  // namespace tacit::cuda
