#include "weights/grey_stem.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tacit {

Array spread_over_rgb(const Array& filters) {
  const std::vector<float> grey = filters.values<float>();
  const Shape& shape = filters.shape;
  const size_t taps = grey.empty() ? 0 : shape[2] * shape[3];
  std::vector<float> rgb;
  for (size_t first = 0; first < grey.size(); first += taps) {
    for (const float share : {0.299F, 0.587F, 0.114F}) {
      for (size_t tap = 0; tap < taps; ++tap) rgb.push_back(share * grey[first + tap]);
    }
  }
  return Array::of({shape[0], 3, shape[2], shape[3]}, rgb);
}

PixelStatistics grey_statistics(PixelStatistics statistics) {
  for (auto* values : {&statistics.mean, &statistics.deviation}) {
    if (std::ranges::min(*values) == std::ranges::max(*values)) continue;
    const double average = std::reduce(values->begin(), values->end()) / static_cast<double>(values->size());
    std::ranges::fill(*values, std::round(average * 1e6) / 1e6);  // So that ImageNet's read as 0.449 and 0.226.
  }
  return statistics;
}

}  // namespace tacit
