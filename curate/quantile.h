#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace tacit {

// The value that `share` of the others are below. 0 if there is none.
inline float quantile_of(std::vector<float> values, double share) {
  if (values.empty()) return 0;
  const auto at = values.begin() + static_cast<int64_t>(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, at);
  return *at;
}

}  // namespace tacit
