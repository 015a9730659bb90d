// WideResNet (Zagoruyko and Komodakis 2016) for small images, laid out and named as suncet's is.
#pragma once

#include "models/trunk.h"

namespace tacit {

struct WideResNet {
  static constexpr int stages = 3;
  int blocks = 4;              // In each of three stages: the depth is 6 * blocks + 4.
  int widening = 2;            // The stages have 16, 32 and 64 times as many channels.
  double width = 1;            // Scales every layer's channels.
  double last_momentum = 0.1;  // Of the last batch norm's running statistics.

  int64_t feature_width() const;
  // Standardised images [N, H, W, 3] -> pooled fp32 features [N, F].
  Tensor operator()(const Scope& scope, const Tensor& images) const;
  // The same before the pooling: [N, rows, columns, F], at the activations' precision.
  Tensor last_map(const Scope& scope, const Tensor& images) const;
};

}  // namespace tacit
