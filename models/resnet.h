// ResNet v1.5 (He et al. 2016), with torchvision's parameter names.
#pragma once

#include <string_view>

#include "models/trunk.h"

namespace tacit {

struct ResNet {
  static constexpr int stages = 4;
  std::array<int, stages> blocks;  // In each stage.
  bool bottleneck;
  double width = 1;         // Scales every layer's channels.
  bool small_stem = false;  // A 3x3 convolution and no pooling, for images of about 32 pixels.

  // "resnet18", 34, 50, 101, 152 or 200. Nothing for any other name.
  static std::optional<ResNet> named(std::string_view name, double width = 1, bool small_stem = false);

  int64_t feature_width() const;
  // Standardised images [N, H, W, 3] -> pooled fp32 features [N, F].
  Tensor operator()(const Scope& scope, const Tensor& images) const;
  // The same before the pooling: [N, rows, columns, F], at the activations' precision.
  Tensor last_map(const Scope& scope, const Tensor& images) const;
};

}  // namespace tacit
