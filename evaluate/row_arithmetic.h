// Arithmetic on single rows of features, on the host.
#pragma once

#include <array>
#include <cmath>
#include <numeric>

#include "evaluate/features.h"

namespace tacit {

// Separate sums let the compiler use vector instructions.
inline float dot_product(std::span<const float> a, std::span<const float> b) {
  constexpr size_t lanes = 16;
  std::array<float, lanes> sums{};
  size_t i = 0;
  for (; i + lanes <= a.size(); i += lanes) {
#pragma GCC unroll 16
    for (size_t lane = 0; lane < lanes; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  return std::inner_product(a.begin() + i, a.end(), b.begin() + i, std::reduce(sums.begin(), sums.end()));
}

inline void add_scaled(std::span<float> sum, std::span<const float> row, float factor) {
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += factor * row[i];
}

inline std::vector<float> mean_row(const Features& features) {
  std::vector<double> sums(features.width);
  for (int64_t row = 0; row < features.rows(); ++row) {
    std::ranges::transform(sums, features.row(row), sums.begin(), std::plus());
  }
  for (double& sum : sums) sum /= static_cast<double>(features.rows());
  return {sums.begin(), sums.end()};
}

// A row of zeros stays. Anyone's features may be too large or too small to square in single precision.
inline Features& scale_to_unit_length(Features& features) {
  for (int64_t row = 0; row < features.rows(); ++row) {
    double square = 0;
    for (const double value : features.row(row)) square += value * value;
    const double scale = square > 0 ? 1 / std::sqrt(square) : 0;
    for (float& value : features.row(row)) value = static_cast<float>(value * scale);
  }
  return features;
}

}  // namespace tacit
