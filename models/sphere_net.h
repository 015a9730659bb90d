// SphereNet-20 (Liu et al. 2017): residual units of PReLUs, without batch norm.
#pragma once

#include "models/trunk.h"

namespace tacit {

struct SphereNet {
  static constexpr int stages = 5;  // The last is the embedding.
  double width = 1;                 // Scales every layer's channels, and the embedding.

  int64_t feature_width() const;
  // Standardised images [N, H, W, 3] -> fp32 embeddings [N, F]. The last layer's shape depends on H and W.
  Tensor operator()(const Scope& scope, const Tensor& images) const;
};

}  // namespace tacit
