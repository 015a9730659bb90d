// Reading and writing device arrays of any floating type.
#pragma once

#include <cstdint>

#include "kernels/dtype.h"

namespace tacit::doubles {

inline float load(const void* array, DType dtype, int64_t index) {
  if (dtype == DType::f32) return static_cast<const float*>(array)[index];
  const uint16_t bits = static_cast<const uint16_t*>(array)[index];
  return dtype == DType::bf16 ? bf16_to_float(bits) : f16_to_float(bits);
}

// TF32 keeps 10 bits of the fraction. This drops the rest, which is the worst that a kernel may do.
inline float as_tf32(float value) { return std::bit_cast<float>(std::bit_cast<uint32_t>(value) & ~0x1fffU); }

inline void store(void* array, DType dtype, int64_t index, float value) {
  if (dtype == DType::f32) {
    static_cast<float*>(array)[index] = value;
  } else {
    static_cast<uint16_t*>(array)[index] = dtype == DType::bf16 ? float_to_bf16(value) : float_to_f16(value);
  }
}

}  // namespace tacit::doubles
