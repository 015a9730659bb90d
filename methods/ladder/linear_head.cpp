#include "methods/ladder/linear_head.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tacit {
namespace {

// For rows of length about 1. Guesses are noisy, so theirs grows with their number. A few classes lie along a few
// strong directions, and so can bear more.
constexpr float ridge_for_labels = 1, ridge_per_guess = 8e-4F, ridge_of_one_class = 20;

// Of one on the space's centred rows.
LinearHead on_raw_features(const FeatureSpace& space, LinearHead head) {
  head.weight = product(head.weight, space.map);
  for (int64_t c = 0; c < space.classes; ++c) {
    head.bias[c] -=
        static_cast<float>(std::inner_product(space.mean.begin(), space.mean.end(), head.weight[c].begin(), 0.));
  }
  return head;
}

Matrix times(Matrix matrix, float factor) {
  for (float& value : matrix.values) value *= factor;
  return matrix;
}

// Where a rising function of the factor crosses 0.
float root_of(const auto& excess) {
  float low = 0.1F, high = 1000;
  for (int step = 0; step < 16; ++step) {
    const float middle = std::sqrt(low * high);
    (excess(middle) > 0 ? high : low) = middle;
  }
  return low;
}

// On the space's centred rows.
LinearHead ridge_to_labels(const FeatureSpace& space, const KnownLabels& known) {
  const auto members = members_of_classes(known, space.classes);
  std::vector<int64_t> rows;
  for (const auto& of_class : members) rows.insert(rows.end(), of_class.begin(), of_class.end());
  // The classes' own centre: a class that is most of the pool lies at the pool's.
  std::vector<float> means;
  for (const auto& of_class : members) {
    std::ranges::copy(column_means(rows_at(space.centred, of_class)), std::back_inserter(means));
  }
  const Matrix centre(space.centred.columns, column_means({space.centred.columns, means}));
  Matrix x = shifted(rows_at(space.centred, rows), centre[0], -1), targets(x.rows, space.classes);
  const auto classes = static_cast<float>(space.classes);
  for (int64_t i = 0; i < x.rows; ++i) {
    const int label = known[rows[i]];
    const float root = std::sqrt(static_cast<float>(x.rows) / classes / static_cast<float>(members[label].size()));
    for (float& value : x[i]) value *= root;
    std::ranges::fill(targets[i], -root / classes);
    targets[i][label] += root;
  }
  const Matrix weight = solve_ridge(product(x, x, {.a = true}), ridge_for_labels, product(x, targets, {.a = true}));
  return {transposed(weight), times(product(centre, weight), -1).values};
}

}  // namespace

Matrix LinearHead::operator()(const Matrix& features) const {
  return shifted(product(features, weight, {.b = true}), bias, 1);
}

void LinearHead::scale(float factor) {
  weight = times(std::move(weight), factor);
  for (float& value : bias) value *= factor;
}

LinearHead fit_to_labels(const FeatureSpace& space, const KnownLabels& known) {
  return on_raw_features(space, ridge_to_labels(space, known));
}

LinearHead fit_to_guesses(const FeatureSpace& space, const Matrix& guesses, float ridge_share) {
  const Matrix& x = space.centred;
  const float ridge =
      ridge_per_guess * static_cast<float>(x.rows) + ridge_of_one_class / static_cast<float>(space.classes);
  const Matrix weight = solve_ridge(product(x, x, {.a = true}), ridge_share * ridge, product(x, guesses, {.a = true}));
  return on_raw_features(space, {transposed(weight), column_means(guesses)});
}

Matrix guess_by_linear_head(const FeatureSpace& space, const KnownLabels& known) {
  return balanced(softmax(ridge_to_labels(space, known)(space.centred)), 20, class_shares(space, known), known);
}

Matrix softmax(Matrix logits) {
  for (int64_t row = 0; row < logits.rows; ++row) {
    const float largest = std::ranges::max(logits[row]);
    float total = 0;
    for (float& value : logits[row]) total += value = std::exp(value - largest);
    for (float& value : logits[row]) value /= total;
  }
  return logits;
}

double mean_confidence(const Matrix& logits) {
  const Matrix chances = softmax(logits);
  double total = 0;
  for (int64_t row = 0; row < chances.rows; ++row) total += std::ranges::max(chances[row]);
  return total / static_cast<double>(chances.rows);
}

// The loss is convex in the factor, and its slope is the expected score less that of the labels.
float calibrating_factor(const Matrix& scores, const std::vector<int>& labels) {
  const double doubt = 1. / static_cast<double>(scores.rows + 2), others = static_cast<double>(scores.columns - 1);
  return root_of([&](float factor) {
    const Matrix chances = softmax(times(scores, factor));
    double slope = 0;
    for (int64_t row = 0; row < scores.rows; ++row) {
      for (int64_t c = 0; c < scores.columns; ++c) {
        slope += (chances[row][c] - (c == labels[row] ? 1 - doubt : doubt / others)) * scores[row][c];
      }
    }
    return slope;
  });
}

float factor_for_confidence(const Matrix& scores, double confidence) {
  return root_of([&](float factor) { return mean_confidence(times(scores, factor)) - confidence; });
}

}  // namespace tacit
