#include "evaluate/k_means.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "data/permutation.h"
#include "evaluate/row_arithmetic.h"

namespace tacit {
namespace {

constexpr int64_t fewest_sampled = 20000, sampled_per_cluster = 32;
constexpr int64_t most_careful_starts = 256;  // Each costs passes over the sample. Further ones are drawn together.

std::vector<Neighbour> nearest_centres(const Session& session, const Features& rows, const Features& centres) {
  std::vector<Neighbour> nearest;
  nearest.reserve(rows.rows());
  for (const std::vector<Neighbour>& list : nearest_neighbours(session, rows, centres, 1, "clustering images"))
    nearest.push_back(list[0]);
  return nearest;
}

class KMeansFit {
 public:
  KMeansFit(const Session& session, const Features& sample, const std::vector<float>& weights,
            const KMeansOptions& options, Random random)
      : sample_(sample), weights_(weights), clusters_(options.clusters) {
    std::vector<float> gaps(sample.rows(), 2);  // 1 - cosine, to the nearest centre.
    if (options.fixed.rows() > 0) {
      std::ranges::transform(nearest_centres(session, sample, options.fixed), gaps.begin(), gap_of);
    }
    centres = sample.at(starts(std::move(gaps), random));
    centres.append(options.fixed);
    centres.number_rows();

    std::vector<Neighbour> nearest = nearest_centres(session, sample, centres);
    for (int round = 0; round < options.rounds; ++round) {
      move_centres(nearest);
      const std::vector<Neighbour> before = std::exchange(nearest, nearest_centres(session, sample, centres));
      if (std::ranges::equal(before, nearest, {}, &Neighbour::index, &Neighbour::index)) break;
    }
    for (int64_t row = 0; row < sample.rows(); ++row) cost += weights[row] * gap_of(nearest[row]);
  }

  Features centres;
  double cost = 0;

 private:
  static float gap_of(Neighbour centre) { return std::max(1 - centre.similarity, 0.F); }

  // Rows are drawn by their weighted gaps, and of a few the one that closes most is taken.
  std::vector<int64_t> starts(std::vector<float> gaps, Random& random) const {
    const int trials = clusters_ > most_careful_starts ? 1 : 2 + static_cast<int>(std::log(clusters_));
    std::vector<double> running(gaps.size());
    const auto draw = [&] {
      const auto drawn = std::ranges::upper_bound(running, random.uniform() * running.back());
      return std::min<int64_t>(drawn - running.begin(), sample_.rows() - 1);
    };
    std::vector<int64_t> chosen;
    while (std::ssize(chosen) < clusters_) {
      std::ranges::transform(gaps, weights_, running.begin(), std::multiplies());
      std::partial_sum(running.begin(), running.end(), running.begin());
      if (std::ssize(chosen) >= most_careful_starts) {
        gaps[chosen.emplace_back(draw())] = 0;
        continue;
      }
      std::vector<float> best, tried(gaps.size());
      double least = INFINITY;
      chosen.emplace_back();
      for (int trial = 0; trial < trials; ++trial) {
        const int64_t start = draw();
        double left = 0;
        for (int64_t row = 0; row < sample_.rows(); ++row) {
          tried[row] = std::min(gaps[row], gap_of({dot_product(sample_.row(row), sample_.row(start))}));
          left += weights_[row] * tried[row];
        }
        if (left < least) least = left, best = tried, chosen.back() = start;
      }
      gaps = std::move(best);
    }
    return chosen;
  }

  // A centre without rows stays.
  void move_centres(const std::vector<Neighbour>& nearest) {
    Features sums{centres.width, std::vector<float>(clusters_ * centres.width), std::vector<int64_t>(clusters_)};
    for (int64_t row = 0; row < sample_.rows(); ++row) {
      if (nearest[row].index < clusters_) add_scaled(sums.row(nearest[row].index), sample_.row(row), weights_[row]);
    }
    scale_to_unit_length(sums);
    for (int64_t cluster = 0; cluster < clusters_; ++cluster) {
      const std::span sum = sums.row(cluster);
      if (dot_product(sum, sum) > 0) std::ranges::copy(sum, centres.row(cluster).begin());
    }
  }

  const Features& sample_;
  const std::vector<float>& weights_;
  int64_t clusters_;
};

}  // namespace

Features k_means_centres(const Session& session, const Features& rows, const KMeansOptions& options) {
  const std::vector<int64_t> sampled = draw_indices(
      rows.rows(), std::max(fewest_sampled, sampled_per_cluster * options.clusters), Random(options.seed, "k-means"));
  const Features sample = rows.at(sampled);
  std::vector<float> weights;
  weights.reserve(sampled.size());
  for (const int64_t row : sampled) weights.push_back(options.weights.empty() ? 1 : options.weights[row]);

  Features best;
  double least = INFINITY;
  for (int attempt = 0; attempt < options.attempts; ++attempt) {
    KMeansFit fit(session, sample, weights, options, Random(options.seed, "k-means starts", attempt));
    if (fit.cost < least) least = fit.cost, best = std::move(fit.centres);
  }
  return best;
}

std::vector<Neighbour> k_means(const Session& session, const Features& rows, const KMeansOptions& options) {
  return nearest_centres(session, rows, k_means_centres(session, rows, options));
}

std::vector<std::vector<int64_t>> members_of_clusters(const std::vector<Neighbour>& centres, int64_t clusters) {
  std::vector<std::vector<int64_t>> members(clusters);
  for (int64_t row = 0; row < std::ssize(centres); ++row) {
    if (centres[row].index < clusters) members[centres[row].index].push_back(row);
  }
  std::erase(members, std::vector<int64_t>());
  std::ranges::stable_sort(members, std::greater(), [](const std::vector<int64_t>& rows) { return rows.size(); });
  return members;
}

}  // namespace tacit
