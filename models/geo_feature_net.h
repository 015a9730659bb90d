// HumanGPS's GeoFeatureNet (Tan et al. 2021): a residual U-Net that gives each pixel a unit vector.
#pragma once

#include "engine/ops.h"
#include "engine/parameters.h"

namespace tacit {

struct GeoFeatureNet {
  // Of the stem, and then of each level, which halves the image. At least two.
  std::vector<int64_t> widths{16, 32, 64, 96, 128, 128, 196};
  int64_t features = 16;
  PixelStatistics pixel_statistics{{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}};

  int levels() const { return static_cast<int>(widths.size()) - 1; }

  // Images [N, H, W, bands] -> the finest `wanted` levels, finest first: fp32 [N, H / 2^i, W / 2^i, features],
  // rounded up. Images whose sides cannot be halved often enough are padded with black on the way.
  std::vector<Tensor> operator()(const Scope& scope, const Tensor& images, int wanted = 1) const;
};

}  // namespace tacit
