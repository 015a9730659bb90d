// How far an image's neighbours are.
#pragma once

#include "evaluate/knn.h"

namespace tacit {

// The graph's lists are this long. Fewer than half as many strange images of one kind cannot vouch for each other.
constexpr int64_t curating_neighbours = 16;

// The mean of 1 - cosine to the farther half of a list. 0 for an empty one.
inline float reach_of(const std::vector<Neighbour>& list) {
  const std::span farther = std::span(list).subspan(list.size() / 2);
  float sum = 0;
  for (const Neighbour other : farther) sum += std::max(1 - other.similarity, 0.F);
  return farther.empty() ? 0 : sum / static_cast<float>(farther.size());
}

}  // namespace tacit
