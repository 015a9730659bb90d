// ResNet v1.5 (He et al. 2016), with torchvision's parameter names.
#pragma once

#include <string_view>

#include "models/trunk.h"

namespace tacit {

struct ResNet {
  struct Stem {
    int size, stride, padding;
    bool pooled, relu = true;
  };

  static constexpr int stages = 4;
  std::array<int, stages> blocks;  // In each stage.
  bool bottleneck;
  double width = 1;         // Scales every layer's channels.
  bool small_stem = false;  // A 3x3 convolution and no pooling, for images of about 32 pixels.

  // These change no tensor.
  Stem stem = small_stem ? Stem{3, 1, 1, false} : Stem{7, 2, 3, true};
  int last_stride = 2;         // Re-identification's networks have 1.
  bool stride_on_1x1 = false;  // On a bottleneck's first convolution, as in the paper, and not on its 3x3.

  // "resnet18", 34, 50, 101, 152 or 200. Nothing for any other name.
  static std::optional<ResNet> named(std::string_view name, double width = 1, bool small_stem = false);
  // As --arch-options changes it. Throws InputError.
  ResNet with(std::string_view details) const;
  // The options that make it of the plain network.
  std::string details() const;

  int64_t feature_width() const;
  // Standardised images [N, H, W, 3] -> pooled fp32 features [N, F].
  Tensor operator()(const Scope& scope, const Tensor& images) const;
  // The same before the pooling: [N, rows, columns, F], at the activations' precision.
  Tensor last_map(const Scope& scope, const Tensor& images) const;
};

}  // namespace tacit
