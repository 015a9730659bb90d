// The CUDA dialect and kernels/cuda/primitives.cuh, for the host compiler. The build puts this file ahead of
// each .cu file. Its names live in tacit::cuda, apart from those of the real CUDA headers.
#pragma once

#include <atomic>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/cuda/half.h"
#include "kernels/dtype.h"
#include "tests/kernels/emulator/machine.h"

#define TACIT_EMULATED
#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)

namespace tacit::cuda {

using dim3 = emulator::Dim3;

struct alignas(8) float2 {
  float x, y;
};
struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(8) uint2 {
  uint32_t x, y;
};
struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};

using emulator::blockDim;
using emulator::blockIdx;
using emulator::gridDim;
using emulator::threadIdx;

inline void __syncthreads(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  emulator::barrier({file, line});
}

// Threads take turns, and so do the blocks of a grid.
inline int atomicAdd(int* address, int value) { return (*address += value) - value; }

inline bool arrive(uint32_t* counter, uint32_t expected) {
  const uint32_t before = *counter;
  *counter = before >= expected - 1 ? 0 : before + 1;
  return before == expected - 1;
}

inline float load_from_another_block(const float* address) { return *address; }

inline void add_atomically(int64_t* sum, int64_t value) { std::atomic_ref(*sum) += value; }

template <class... Parameters>
void allow_shared_bytes(void (*kernel)(Parameters...), size_t bytes) {
  emulator::allow_shared_bytes(reinterpret_cast<const void*>(kernel), bytes);
}

template <class... Parameters>
void enqueue(void (*kernel)(Parameters...), dim3 blocks, dim3 threads, size_t shared_bytes, CUstream_st* stream,
             Parameters... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...), "a kernel's arguments are copied as bytes");
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a pointer argument takes the size of a pointer.
  static_assert((sizeof(Parameters) + ... + 0) <= 4096, "a kernel's arguments must fit in 4 KiB");
  emulator::launch(reinterpret_cast<const void*>(kernel), {blocks, threads, shared_bytes}, stream,
                   [=] { kernel(arguments...); });
}

inline bool has_mma(int compute_capability) { return compute_capability >= 80; }

template <class T>
T* shared_memory() {
  static_assert(alignof(T) <= 16);
  return static_cast<T*>(emulator::shared_memory());
}

template <class T>
T shuffle_xor(T value, int mask, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  return std::bit_cast<T>(emulator::shuffle_xor(std::bit_cast<uint32_t>(value), mask, {file, line}));
}

inline float at_least(float x, float floor) { return x < floor ? floor : x; }

inline float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.F, x) : x; }
inline float fast_exp2(float x) { return flushed(std::exp2(x)); }
inline float fast_reciprocal(float x) { return flushed(1 / flushed(x)); }

template <class Half>
float2 widen_pair(uint32_t pair) {
  const auto first = static_cast<uint16_t>(pair), second = static_cast<uint16_t>(pair >> 16);
  if constexpr (std::is_same_v<Half, Bf16>) return {bf16_to_float(first), bf16_to_float(second)};
  return {f16_to_float(first), f16_to_float(second)};
}

template <class Half>
uint32_t narrow_pair(float first, float second) {
  if constexpr (std::is_same_v<Half, Bf16>) return float_to_bf16(first) | uint32_t{float_to_bf16(second)} << 16;
  return float_to_f16(first) | uint32_t{float_to_f16(second)} << 16;
}

inline void copy_async(void* shared, const void* global, bool present) {
  emulator::Registers value{};
  if (present) value = std::bit_cast<emulator::Registers>(uint4(*static_cast<const uint4*>(global)));
  emulator::copy_async(shared, global, value);
}

inline void wait_for_copies() { emulator::wait_for_copies(); }

inline uint4 load_matrices(const void* row, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  return std::bit_cast<uint4>(emulator::load_matrices(row, false, {file, line}));
}

inline uint4 load_matrices_transposed(const void* row, const char* file = __builtin_FILE(),
                                      int line = __builtin_LINE()) {
  return std::bit_cast<uint4>(emulator::load_matrices(row, true, {file, line}));
}

template <class Half>
void mma(float (&c)[4], const uint4& a, uint32_t b0, uint32_t b1, const char* file = __builtin_FILE(),
         int line = __builtin_LINE()) {
  emulator::mma(c, {a.x, a.y, a.z, a.w}, {b0, b1}, std::is_same_v<Half, Bf16> ? DType::bf16 : DType::f16, {file, line});
}

}  // namespace tacit::cuda
