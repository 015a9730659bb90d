#include "curate/outliers.h"

#include "curate/quantile.h"
#include "curate/reach.h"

namespace tacit {

std::vector<Oddness> find_outliers(const Duplicates& duplicates, const Looks& looks) {
  const NeighbourLists& neighbours = duplicates.others;
  constexpr float of_a_blank = 2, least_spread = 1e-3F;  // Among equal images, rounding makes no outlier.
  std::vector<float> reach(neighbours.size()), scores, of_pictures;
  std::ranges::transform(neighbours, reach.begin(), reach_of);
  for (int64_t row = 0; row < std::ssize(reach); ++row) {
    float around = 0;
    for (const Neighbour other : neighbours[row])
      around += reach[other.index] / static_cast<float>(neighbours[row].size());
    scores.push_back((2 * reach[row] + around) / 3);
    if (duplicates.best[row] == row && !looks.is_blank(row)) of_pictures.push_back(scores.back());
  }
  const float lower = quantile_of(of_pictures, 0.25), upper = quantile_of(of_pictures, 0.75);
  const float fence = upper + 1.5F * std::max(upper - lower, least_spread);

  std::vector<Oddness> oddness;
  oddness.reserve(scores.size());
  for (int64_t row = 0; row < std::ssize(scores); ++row) {
    const bool blank = looks.is_blank(row);
    oddness.push_back({blank ? of_a_blank : scores[row], blank || scores[row] > fence});
  }
  return oddness;
}

}  // namespace tacit
