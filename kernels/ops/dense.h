// The ops of dense correspondence.
#pragma once

#include <cmath>

#include "kernels/op.h"

namespace tacit::op {

// The coarser of two maps of a U-Net. The finer has twice its height and width.
struct Upsampling {
  int64_t batch, height, width, channels;
  int64_t skip_channels;
};

// y = x with each pixel repeated 2 x 2, and then the channels of `skip`.
struct UpsampleConcat {
  Upsampling size;
  In x;     // float [batch, height, width, channels]
  In skip;  // float [batch, 2 height, 2 width, skip_channels]
  Out y;    // float [batch, 2 height, 2 width, channels + skip_channels]
  auto operands() { return std::tie(x, skip, y); }
};

struct UpsampleConcatGrad {
  Upsampling size;
  In dy;
  Out dx, dskip;
  auto operands() { return std::tie(dy, dx, dskip); }
};

// Points in maps, as (x, y) in pixels. A point outside its map is moved to the edge, and a NaN to 0.
struct Lookup {
  int64_t batch, height, width, channels;
  int64_t points;  // In each map.

  // The four pixels round a point, numbered through the batch.
  struct Taps {
    int64_t pixel[4];
    float weight[4];
  };
  TACIT_HOST_DEVICE Taps taps(const float* coordinates, int64_t point) const {
    const float x = fminf(fmaxf(coordinates[2 * point], 0.F), static_cast<float>(width - 1));
    const float y = fminf(fmaxf(coordinates[2 * point + 1], 0.F), static_cast<float>(height - 1));
    const auto column = static_cast<int64_t>(x), row = static_cast<int64_t>(y);
    const float right = x - static_cast<float>(column), lower = y - static_cast<float>(row);
    const int64_t first = (point / points * height + row) * width + column;
    const int64_t across = column + 1 < width ? 1 : 0, down = row + 1 < height ? width : 0;
    return {{first, first + across, first + down, first + down + across},
            {(1 - right) * (1 - lower), right * (1 - lower), (1 - right) * lower, right * lower}};
  }
};

struct Bilinear {
  Lookup size;
  In maps;    // fp32 [batch, height, width, channels]
  In points;  // fp32 [batch, points, 2]
  Out y;      // fp32 [batch, points, channels]
  auto operands() { return std::tie(maps, points, y); }
};

// One element of dy that is not finite may spoil all of dmaps.
struct BilinearGrad {
  Lookup size;
  In dy, points;
  Out dmaps;
  auto operands() { return std::tie(dy, points, dmaps); }
};

// HumanGPS's dense geodesic loss (Tan et al. 2021), between each pixel and a few centres. With the distance
// d = 1 - pixel . centre between their features and g along the surface, a pair with g > 0 has the term
//   softplus(slope * (g - min(1, d + offset) - margin)), times near_weight where g <= near.
struct GeodesicTerms {
  static constexpr int centres = 4;
  static constexpr double slope = 6, offset = 0.45, margin = 0.5, near = 0.15, near_weight = 0.1;
  int64_t batch, pixels, channels;
};

struct DenseGeodesic {
  GeodesicTerms size;
  In features;   // fp32 [batch, pixels, channels]
  In centres;    // fp32 [batch, 4, channels]
  In geodesics;  // fp32 [batch, pixels, 4]
  Out totals;    // fp32 [batch, 2]: the sum of an image's terms, and their number
  auto operands() { return std::tie(features, centres, geodesics, totals); }
};

struct DenseGeodesicGrad {
  GeodesicTerms size;
  In dtotals, features, centres, geodesics;
  Out dfeatures, dcentres;
  auto operands() { return std::tie(dtotals, features, centres, geodesics, dfeatures, dcentres); }
};

}  // namespace tacit::op

TACIT_KERNELS(UpsampleConcat)
TACIT_KERNELS(UpsampleConcatGrad)
TACIT_KERNELS(Bilinear)
TACIT_KERNELS(BilinearGrad)
TACIT_KERNELS(DenseGeodesic)
TACIT_KERNELS(DenseGeodesicGrad)
TACIT_CUDA_SCRATCH(BilinearGrad)
TACIT_CPU_SCRATCH(DenseGeodesic)
TACIT_CUDA_SCRATCH(DenseGeodesic)
TACIT_CPU_SCRATCH(DenseGeodesicGrad)
TACIT_CUDA_SCRATCH(DenseGeodesicGrad)
