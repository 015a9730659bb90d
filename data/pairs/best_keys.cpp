#include "data/pairs/best_keys.h"

#include <cmath>
#include <numeric>

namespace tacit {

BestKeys::BestKeys(int64_t queries) : scores_(queries, -INFINITY), groups_(queries) {}

void BestKeys::offer(int64_t first_query, int64_t first_group, std::span<const float> maxima, int64_t block) {
  const int64_t count = std::min(block, std::ssize(scores_) - first_query);
  for (int64_t group = 0; group < std::ssize(maxima) / block; ++group) {
    for (int64_t q = 0; q < count; ++q) {
      const float score = maxima[group * block + q];
      if (score > scores_[first_query + q]) {
        scores_[first_query + q] = score;
        groups_[first_query + q] = static_cast<int32_t>(first_group + group);
      }
    }
  }
}

std::vector<int32_t> BestKeys::finish(const PixelRows& queries, const PixelRows& keys) const {
  std::vector<int32_t> best(groups_.size());
  for (int64_t q = 0; q < queries.count(); ++q) {
    const float* query = &queries.rows[q * queries.channels];
    // A group past the keys holds copies of the last one, and may win by a rounding error.
    const int64_t first = std::min(groups_[q] * group_size, keys.count() - 1);
    float highest = -INFINITY;
    for (int64_t k = first; k < std::min(first + group_size, keys.count()); ++k) {
      const float score = std::transform_reduce(query, query + keys.channels, &keys.rows[k * keys.channels], 0.F);
      if (score > highest) {
        highest = score;
        best[q] = static_cast<int32_t>(k);
      }
    }
  }
  return best;
}

}  // namespace tacit
