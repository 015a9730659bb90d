// A convolution pass as cuDNN's documentation defines it, from nothing but the attributes that were set.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/dtype.h"

namespace tacit::doubles {

struct TensorSpec {
  int64_t id = 0, alignment = 0;
  DType dtype = DType::none;
  std::array<int64_t, 4> sizes{}, strides{};  // N, C, H, W

  size_t bytes() const;
};

struct ConvSpec {
  std::array<TensorSpec, 3> tensors;  // x, w, y
  size_t written = 0;                 // Which of them the pass computes.
  std::array<int64_t, 2> pads{}, strides{}, dilations{};
  bool tf32 = false;
  bool flipped = false;  // A true convolution, as against a cross-correlation.
  float alpha = 0, beta = 0;
};

void convolve(const ConvSpec& spec, const std::array<void*, 3>& data);

}  // namespace tacit::doubles
