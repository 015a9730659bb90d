// Space to depth with zero padding: how a convolution's tensors are reshaped for cuDNN.
#pragma once

#include <cstdint>

namespace tacit {

// folded[n, i, j, (a * block + b) * channels + c] = plain[n, i * block + a - pad, j * block + b - pad, c],
// for a and b below `block`. Where either side has no such element, the other holds zero.
struct Fold {
  struct Shape {
    int64_t images, height, width, channels;

    constexpr int64_t count() const { return images * height * width * channels; }
    bool operator==(const Shape&) const = default;
  };

  Shape plain;
  Shape folded;  // As many images at least; a multiple of 8 channels, and at least block^2 times as many.
  int64_t block = 1, pad = 0;

  bool is_identity() const { return plain == folded && block == 1 && pad == 0; }
};

}  // namespace tacit
