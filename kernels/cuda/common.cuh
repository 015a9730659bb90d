// What every kernel file uses: the one launch function, and sums over a warp or a block.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernels/cuda/launch.h"
#ifndef TACIT_EMULATED
#include "kernels/cuda/primitives.cuh"
#endif

namespace tacit::cuda {

constexpr int warp_lanes = 32;
constexpr int block_threads = 256;  // Unless a kernel says otherwise.
constexpr int block_warps = block_threads / warp_lanes;

struct Grid {
  dim3 blocks;
  dim3 threads = dim3(block_threads);
  size_t shared_bytes = 0;  // Every supported GPU has 64 KiB.
};

// A thread for each item. Those of the last block may lie past the end.
inline Grid thread_per_item(int64_t items) { return {.blocks = dim3(ceil_div(items, block_threads))}; }

// The thread's number in a one-dimensional grid.
__device__ __forceinline__ int64_t thread_number() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

// Does nothing for an empty grid, which CUDA would refuse.
template <class... Parameters>
void launch_kernel(void (*kernel)(Parameters...), const Grid& grid, const Launch& launch,
                   std::type_identity_t<Parameters>... arguments) {
  constexpr size_t shared_bytes_without_asking = 48 << 10;
  if (grid.blocks.x == 0 || grid.blocks.y == 0 || grid.blocks.z == 0) return;
  if (grid.shared_bytes > shared_bytes_without_asking) allow_shared_bytes(kernel, grid.shared_bytes);
  enqueue(kernel, grid.blocks, grid.threads, grid.shared_bytes, launch.stream, arguments...);
}

struct Add {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

// Ignores a NaN.
struct Larger {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Combines each aligned run of `Lanes` lanes, all of which get the same bits. The whole warp takes part.
template <int Lanes = warp_lanes, class T, class Combine>
__device__ __forceinline__ T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int mask = Lanes / 2; mask > 0; mask /= 2) value = combine(value, shuffle_xor(value, mask));
  return value;
}

// The shared memory in which a block of `block_threads` reduces floats.
constexpr size_t block_reduce_bytes = block_warps * sizeof(float);

// For a one-dimensional block of whole warps, all of whose threads take part and get the result.
// `shared` has room for a value per warp, and is free again on return.
template <class T, class Combine>
__device__ __forceinline__ T block_reduce(T value, T* shared, Combine combine) {
  value = warp_reduce(value, combine);
  if (threadIdx.x % warp_lanes == 0) shared[threadIdx.x / warp_lanes] = value;
  __syncthreads();
  value = shared[0];
  for (unsigned warp = 1; warp < blockDim.x / warp_lanes; ++warp) value = combine(value, shared[warp]);
  __syncthreads();
  return value;
}

template <class T>
__device__ __forceinline__ T warp_sum(T value) {
  return warp_reduce(value, Add{});
}

template <class T>
__device__ __forceinline__ T block_sum(T value, T* shared) {
  return block_reduce(value, shared, Add{});
}

__device__ __forceinline__ float relu(float x) { return at_least(x, 0.F); }

}  // namespace tacit::cuda
