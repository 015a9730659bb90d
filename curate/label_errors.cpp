#include "curate/label_errors.h"

#include <cmath>
#include <map>
#include <utility>

#include "data/permutation.h"
#include "evaluate/matrix.h"
#include "evaluate/row_arithmetic.h"

namespace tacit {
namespace {

constexpr int64_t rows_for_the_scatter = 20000, most_rows_that_sway = 5000, rows_for_the_temperature = 2000,
                  widest = 2048;
constexpr float shrinkage = 0.5F;  // Of the mean variance, which is added in every direction.
constexpr float vote_temperature = 0.1F, vote_floor = 0.02F, vote_weight = 1.5F;
constexpr double assumed_errors = 0.05;

// Classes are Gaussians with one covariance, and equally likely.
class Discriminant {
 public:
  // Of the `labelled` rows.
  Discriminant(const Features& rows, const std::vector<int>& labels, const std::vector<int64_t>& labelled,
               const std::vector<int64_t>& sizes)
      : sizes_(sizes), width_(rows.width) {
    Matrix means(std::ssize(sizes), width_);
    for (const int64_t row : labelled) {
      add_scaled(means[labels[row]], rows.row(row), 1 / static_cast<float>(sizes[labels[row]]));
    }
    const std::vector<int64_t> sample = draw_indices(std::ssize(labelled), rows_for_the_scatter, Random(0, "scatter"));
    const float weight = 1 / std::sqrt(static_cast<float>(sample.size()));
    Matrix residuals(std::ssize(sample), width_), identity(width_, width_);
    for (int64_t i = 0; i < residuals.rows; ++i) {
      add_scaled(residuals[i], rows.row(labelled[sample[i]]), weight);
      add_scaled(residuals[i], means[labels[labelled[sample[i]]]], -weight);
    }
    const Matrix covariance = product(residuals, residuals, {.a = true});
    float variance = 1e-4F;  // In all directions. Even equal images get some.
    for (int64_t d = 0; d < width_; ++d) {
      variance += covariance[d][d];
      identity[d][d] = 1;
    }
    const Matrix precision = solve_ridge(covariance, shrinkage * variance / static_cast<float>(width_), identity);
    const Matrix weights = product(means, precision);
    for (int64_t c = 0; c < means.rows; ++c) squares_.push_back(dot_product(means[c], weights[c]));
    if (std::ssize(labelled) <= most_rows_that_sway) {
      between_means_ = product(means, weights, {.b = true});
      share_of_a_row_ = 1 / static_cast<float>(labelled.size());
    }
    std::vector<float> both = precision.values;
    both.insert(both.end(), weights.values.begin(), weights.values.end());
    map_ = Matrix(width_, std::move(both)).array();
  }

  // Gives each row's logits: minus half its squared Mahalanobis distance to each class. Its own class's mean is taken
  // without it, which is n / (n - 1) times as far.
  void for_logits(const Session& session, const Features& rows, const std::vector<int>& labels,
                  const TakeRowOutputs& take) const {
    for_products(session, rows, map_, [&](int64_t row, std::span<float> products) {
      const float square = dot_product(rows.row(row), products.first(width_));
      const std::span logits = products.subspan(width_);
      for (size_t c = 0; c < logits.size(); ++c) {
        logits[c] = sizes_[c] > 0 ? logits[c] - (square + squares_[c]) / 2 : -INFINITY;
      }
      const int own = labels[rows.indices[row]];
      if (own < 0 || sizes_[own] < 2) return;
      const float stretch = 1 + 1 / static_cast<float>(sizes_[own] - 1);
      if (share_of_a_row_ > 0) leave_out_of_covariance(logits, own, stretch * share_of_a_row_);
      logits[own] *= stretch * stretch;
      take(rows.indices[row], logits);
    });
  }

 private:
  // Among few rows, a mislabelled one widens the covariance enough to excuse itself. Sherman and Morrison's formula
  // takes it out again, but for a quarter: without that, images that are merely unusual outrank the wrong ones.
  void leave_out_of_covariance(std::span<float> logits, int own, float share) const {
    const float taken = 0.75F * share, to_own = -2 * logits[own], gain = taken / std::max(1 - taken * to_own, 0.25F);
    for (int c = 0; c < std::ssize(logits); ++c) {
      if (sizes_[c] == 0) continue;
      const float apart = squares_[c] + squares_[own] - 2 * between_means_[own][c];
      const float along = (-2 * logits[c] + to_own - apart) / 2;  // (x - mean_c)' P (x - mean_own)
      logits[c] -= gain * along * along / 2;
    }
  }

  const std::vector<int64_t>& sizes_;
  int64_t width_;
  Array map_;                   // [width + classes, width]: the precision P, and then P times each class's mean.
  std::vector<float> squares_;  // Each mean's own product with that,
  Matrix between_means_;        // and in a small set, its product with every other's.
  float share_of_a_row_ = 0;
};

// Features are not Gaussian, so the logits are too sure. This is the divisor under which the labels are likeliest.
float temperature_of(const Discriminant& discriminant, const Session& session, const Features& sample,
                     const std::vector<int>& labels) {
  constexpr int steps = 16;
  const auto temperature = [](int64_t step) { return std::exp2(static_cast<float>(step) / 2 - 1); };
  std::array<double, steps> log_likelihood{};
  discriminant.for_logits(session, sample, labels, [&](int64_t row, std::span<float> logits) {
    const float peak = std::ranges::max(logits);
    for (int step = 0; step < steps; ++step) {
      const float scale = 1 / temperature(step);
      double total = 0;
      for (const float logit : logits) total += std::exp(scale * (logit - peak));
      const double chance = std::exp(scale * (logits[labels[row]] - peak)) / total;
      log_likelihood[step] +=
          std::log((1 - assumed_errors) * chance + assumed_errors / static_cast<double>(logits.size()));
    }
  });
  // Where the classes are far apart, all low temperatures are as good, and the most cautious is taken.
  const double best = std::ranges::max(log_likelihood);
  int step = steps - 1;
  while (step > 0 && log_likelihood[step] < best - 1) --step;
  return temperature(step);
}

// No more vote than there are others in the image's class, so that a small class is not outvoted for its size.
void add_vote(std::span<float> logits, const std::vector<Neighbour>& neighbours, const std::vector<int>& labels,
              int64_t most_voters) {
  std::map<int, float> votes;
  float total = 0;
  for (const auto [cosine, row] : neighbours) {
    if (labels[row] < 0 || most_voters-- <= 0) continue;
    const float weight = std::exp((cosine - 1) / vote_temperature);
    votes[labels[row]] += weight;
    total += weight;
  }
  for (const auto& [label, weight] : votes) logits[label] += vote_weight * std::log1p(weight / total / vote_floor);
}

// The discriminant's time grows with the cube of the width. Adding columns up with random signs keeps distances.
Features folded(const Features& rows) {
  Features narrow{widest, std::vector<float>(rows.rows() * widest), rows.indices};
  for (int64_t row = 0; row < rows.rows(); ++row) {
    for (int64_t d = 0; d < rows.width; ++d) {
      narrow.row(row)[d % widest] += mix_bits(d) % 2 == 0 ? rows.row(row)[d] : -rows.row(row)[d];
    }
  }
  return narrow;
}

}  // namespace

std::vector<LabelDoubt> doubt_labels(const Session& session, const Features& rows, const NeighbourLists& neighbours,
                                     const std::vector<int>& labels, int64_t classes) {
  std::vector<LabelDoubt> doubts(rows.rows());
  const std::vector<int64_t> sizes = class_sizes(labels, classes);
  if (classes_present(sizes) < 2) return doubts;
  if (rows.width > widest) return doubt_labels(session, folded(rows), neighbours, labels, classes);
  std::vector<int64_t> labelled = rows.indices;
  std::erase_if(labelled, [&](int64_t row) { return labels[row] < 0; });
  const Discriminant discriminant(rows, labels, labelled, sizes);

  std::vector<int64_t> sample = draw_indices(std::ssize(labelled), rows_for_the_temperature, Random(0, "temperature"));
  for (int64_t& row : sample) row = labelled[row];
  const float temperature = temperature_of(discriminant, session, rows.at(sample), labels);

  discriminant.for_logits(session, rows, labels, [&](int64_t row, std::span<float> logits) {
    for (float& logit : logits) logit /= temperature;
    add_vote(logits, neighbours[row], labels, sizes[labels[row]] - 1);
    const float own = std::exchange(logits[labels[row]], -INFINITY);
    const auto rival = std::ranges::max_element(logits);
    doubts[row] = {static_cast<int>(rival - logits.begin()), *rival - own};
  });
  return doubts;
}

}  // namespace tacit
