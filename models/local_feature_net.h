// A few 3x3 convolutions that give each pixel a unit vector, after MC-CNN's fast network (Zbontar and LeCun 2016).
// It has no norm and no stride, so a feature depends on its own neighbourhood alone, in an image of any size.
#pragma once

#include <string_view>

#include "engine/ops.h"
#include "engine/parameters.h"

namespace tacit {

struct LocalFeatureNet {
  static constexpr std::string_view name = "LocalFeatureNet";
  static constexpr int64_t features = 16;

  std::vector<int64_t> widths{16, 32, 32};  // Of each layer but the last.
  PixelStatistics pixel_statistics{{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}};

  // Images [N, H, W, bands] -> fp32 [N, H, W, features]
  Tensor operator()(const Scope& scope, const Tensor& images) const;
};

}  // namespace tacit
