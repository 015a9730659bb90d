#include "curate/outliers.h"

#include "curate/quantile.h"

namespace tacit {

float reach_of(const std::vector<Neighbour>& list) {
  const std::span farther = std::span(list).subspan(list.size() / 2);
  float sum = 0;
  for (const Neighbour other : farther) sum += std::max(1 - other.similarity, 0.F);
  return farther.empty() ? 0 : sum / static_cast<float>(farther.size());
}

std::vector<Oddness> find_outliers(const NeighbourLists& neighbours, const Looks& looks) {
  constexpr float of_a_blank = 2, least_spread = 1e-3F;  // Among equal images, rounding makes no outlier.
  std::vector<float> reach(neighbours.size()), scores;
  std::ranges::transform(neighbours, reach.begin(), reach_of);
  for (size_t row = 0; row < reach.size(); ++row) {
    float around = 0;
    for (const Neighbour other : neighbours[row])
      around += reach[other.index] / static_cast<float>(neighbours[row].size());
    scores.push_back((2 * reach[row] + around) / 3);
  }
  const float lower = quantile_of(scores, 0.25), upper = quantile_of(scores, 0.75);
  const float fence = upper + 1.5F * std::max(upper - lower, least_spread);

  std::vector<Oddness> oddness;
  oddness.reserve(scores.size());
  for (size_t row = 0; row < scores.size(); ++row) {
    const bool blank = looks[row] && looks[row]->blank;
    oddness.push_back({blank ? of_a_blank : scores[row], blank || scores[row] > fence});
  }
  return oddness;
}

}  // namespace tacit
