// A factor of a whole product, which is read a block at a time: a plain matrix, or the windows of a convolution.
#pragma once

#include <optional>
#include <span>

#include "kernels/cpu/multiplier.h"

namespace tacit::cpu {

// Windows onto NHWC images, with zeros outside them.
struct Patches {
  // Along one axis, window i has the `taps` pixels from i * stride - pad on.
  struct Axis {
    int64_t pixels, windows, taps, pad;
  };
  int64_t images, channels, stride;
  Axis down, across;
};

struct Matrix {
  const void* data;
  DType dtype;
  int64_t rows, columns;
  std::optional<Patches> patches = {};  // Then each row is a window: [down.taps, across.taps, channels].

  static Matrix of(const void* images, DType dtype, const Patches& patches);

  // The room that `block` needs for its copies.
  int64_t staging_bytes(int64_t height, int64_t width) const;
  Factor block(int64_t row, int64_t height, int64_t column, int64_t width, std::byte* staging) const;
  // About what those rows bring into use, for prefetching.
  std::span<const std::byte> reach(int64_t row, int64_t height) const;
};

}  // namespace tacit::cpu
