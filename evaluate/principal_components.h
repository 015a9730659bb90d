// Eigenvalues and principal components in double precision, by Eigen. No header includes it, as it is slow to compile.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tacit {

// Of a symmetric matrix [size, size], the largest first.
std::vector<double> eigenvalues_of(std::span<const double> matrix, int64_t size);

struct PrincipalComponents {
  std::vector<double> mean;               // [width]
  std::vector<std::vector<double>> axes;  // Each is [width] and of length 1, with its largest entry positive.
  std::vector<double> variances;          // Along each axis, the largest first.
};

// Of `rows` [any, width]. There are `count` axes, or `width` if that is less.
PrincipalComponents principal_components(std::span<const double> rows, int64_t width, int64_t count);

}  // namespace tacit
