// All that only nvcc can compile: the launch, shared memory and one wrapper for each PTX instruction.
// The tests' emulator defines the same names for the host compiler. Include common.cuh, not this.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "kernels/cuda/half.h"

namespace tacit::cuda {

inline void check_launch(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("a CUDA kernel failed to launch: ") + cudaGetErrorString(status));
}

template <class... Parameters>
void allow_shared_bytes(void (*kernel)(Parameters...), size_t bytes) {
  check_launch(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(bytes)));
}

template <class... Parameters>
void enqueue(void (*kernel)(Parameters...), dim3 blocks, dim3 threads, size_t shared_bytes, cudaStream_t stream,
             Parameters... arguments) {
  void* addresses[] = {&arguments...};
  check_launch(cudaLaunchKernel(kernel, blocks, threads, addresses, shared_bytes, stream));
}

// Whether the code that this device will run has mma and cp.async. A new GPU runs an older one's PTX if
// the build holds nothing better.
inline bool has_mma(int compute_capability) {
  for (const int compiled : {__CUDA_ARCH_LIST__}) {
    if (compiled >= 800 && compiled <= 10 * compute_capability) return true;
  }
  return false;
}

// The block's dynamic shared memory, which holds rubbish at first.
template <class T>
__device__ __forceinline__ T* shared_memory() {
  extern __shared__ __align__(16) unsigned char shared_bytes[];
  return reinterpret_cast<T*>(shared_bytes);
}

// The value of lane `lane ^ mask`. The whole warp takes part.
template <class T>
__device__ __forceinline__ T shuffle_xor(T value, int mask) {
  return __shfl_xor_sync(0xffffffffU, value, mask);
}

// To global memory. Two's complement makes the unsigned addition a signed one.
__device__ __forceinline__ void add_atomically(int64_t* sum, int64_t value) {
  atomicAdd(reinterpret_cast<unsigned long long*>(sum), static_cast<unsigned long long>(value));
}

// Counts a block as one of `expected`, and says whether it is the last, which leaves the counter at 0. One thread calls
// it between two barriers. The last block may then load what the others stored before they arrived.
__device__ __forceinline__ bool arrive(uint32_t* counter, uint32_t expected) {
  __threadfence();
  const bool is_last = atomicInc(counter, expected - 1) == expected - 1;
  __threadfence();
  return is_last;
}

// From L2, as a multiprocessor's L1 does not follow the others' stores.
__device__ __forceinline__ float load_from_another_block(const float* address) { return __ldcg(address); }

// Unlike fmaxf, this keeps a NaN in x.
__device__ __forceinline__ float at_least(float x, float floor) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  float larger;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(larger) : "f"(x), "f"(floor));
  return larger;
#else
  return x < floor ? floor : x;
#endif
}

// These two are one instruction each, good to 2 units in the last place. They take a subnormal number for 0.

__device__ __forceinline__ float fast_exp2(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

__device__ __forceinline__ float fast_reciprocal(float x) {
  float reciprocal;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(x));
  return reciprocal;
}

// Two 16-bit floats share a register, with the first in its low half.
template <class Half>
__device__ __forceinline__ float2 widen_pair(uint32_t pair) {
  if constexpr (std::is_same_v<Half, Bf16>) {
    return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000U)};
  } else {
    return __half22float2(__half2_raw{static_cast<uint16_t>(pair), static_cast<uint16_t>(pair >> 16)});
  }
}

template <class Half>
__device__ __forceinline__ uint32_t narrow_pair(float first, float second) {
  uint32_t pair;
  if constexpr (std::is_same_v<Half, Bf16>) {
    const __nv_bfloat162 rounded = __floats2bfloat162_rn(first, second);
    memcpy(&pair, &rounded, sizeof pair);
  } else {
    const __half2 rounded = __floats2half2_rn(first, second);
    memcpy(&pair, &rounded, sizeof pair);
  }
  return pair;
}

// The instructions below need sm_80. `has_mma` keeps older devices away from them.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#define TACIT_SM80_ASM(...) __trap()
#else
#define TACIT_SM80_ASM(...) asm volatile(__VA_ARGS__)
#endif

__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Starts a copy of 16 bytes from global to shared memory, or of zeros where `present` is false.
__device__ __forceinline__ void copy_async(void* shared, const void* global, bool present) {
  TACIT_SM80_ASM("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(shared_address(shared)), "l"(__cvta_generic_to_global(global)), "r"(present ? 16 : 0)
                 : "memory");
}

// Completes this thread's copies. Other threads see them after a barrier.
__device__ __forceinline__ void wait_for_copies() { TACIT_SM80_ASM("cp.async.wait_all;" : : : "memory"); }

// Loads four 8x8 matrices of 16-bit values. Lane 8m + r points to row r of matrix m, in shared memory.
// Lane 4g + t receives elements [g][2t] and [g][2t + 1] of each.
__device__ __forceinline__ uint4 load_matrices(const void* row) {
  uint4 m{};
  TACIT_SM80_ASM("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                 : "r"(shared_address(row))
                 : "memory");
  return m;
}

// The same, but lane 4g + t receives elements [2t][g] and [2t + 1][g].
__device__ __forceinline__ uint4 load_matrices_transposed(const void* row) {
  uint4 m{};
  TACIT_SM80_ASM("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                 : "r"(shared_address(row))
                 : "memory");
  return m;
}

// C [16, 8] += A [16, 16] B [16, 8]. Lane 4g + t holds these elements, and in A and B the next along k:
//   a: [g][2t], [g + 8][2t], [g][2t + 8], [g + 8][2t + 8]
//   b: [2t][g], [2t + 8][g]
//   c: [g][2t], [g][2t + 1], [g + 8][2t], [g + 8][2t + 1]
template <class Half>
__device__ __forceinline__ void mma(float (&c)[4], const uint4& a, uint32_t b0, uint32_t b1) {
#define TACIT_MMA(type)                                                                 \
  TACIT_SM80_ASM("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
                 ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                       \
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<Half, Bf16>) {
    TACIT_MMA("bf16");
  } else {
    TACIT_MMA("f16");
  }
#undef TACIT_MMA
}

#undef TACIT_SM80_ASM

}  // namespace tacit::cuda
