// The host's part in finding each query's key with the largest dot product. A device says how good the best key of
// each group is, which takes it only a product and a maximum. The winning group alone is then searched here.
#pragma once

#include "data/pairs/fields.h"

namespace tacit {

class BestKeys {
 public:
  static constexpr int64_t group_size = 32;  // Consecutive keys.

  explicit BestKeys(int64_t queries);

  // maxima: [groups, block], for that many groups and queries from the first ones. Queries past the last are ignored.
  void offer(int64_t first_query, int64_t first_group, std::span<const float> maxima, int64_t block);
  // The row of each query's best key.
  std::vector<int32_t> finish(const PixelRows& queries, const PixelRows& keys) const;

 private:
  std::vector<float> scores_;
  std::vector<int32_t> groups_;
};

}  // namespace tacit
