#include "methods/ladder/feature_space.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/error.h"

namespace tacit {
namespace {

constexpr int64_t most_directions = 384, most_covariance_rows = 10000;
constexpr int64_t graph_neighbours = 10, close_neighbours = 5;
// Of the mean, before cosines are taken. All of it would put an outlier as near to the rest as anything.
constexpr float centring = 0.5;
constexpr float negligible = 1e-30F;

NeighbourLists neighbours_among(const Session& session, const Matrix& rows, int64_t count) {
  Features all{rows.columns, rows.values, std::vector<int64_t>(rows.rows)};
  all.number_rows();
  return exact_neighbours(session, all, count);
}

// The first `count` eigenvectors, each times `gain` of its eigenvalue.
Matrix scaled_axes(const Eigensystem& system, int64_t count, const auto& gain) {
  Matrix axes = first_rows(system.vectors, count);
  for (int64_t axis = 0; axis < axes.rows; ++axis) {
    const float factor = gain(std::max(system.values[axis], negligible));
    for (float& value : axes[axis]) value *= factor;
  }
  return axes;
}

Matrix damping_of_the_strongest(const Matrix& sample, int64_t classes) {
  const Eigensystem system = eigensystem_of(product(sample, sample, {.a = true}));
  const float level = std::max(system.values[std::min(classes, sample.columns) - 1], 1e-4F * system.values[0]);
  return scaled_axes(system, most_directions,
                     [&](float value) { return std::pow(std::min(1.F, level / value), .25F); });
}

Matrix damping_of_differences(const Session& session, const Matrix& sample) {
  const NeighbourLists lists = neighbours_among(session, sample, close_neighbours);
  // The sum of (a - b)(a - b)^T over pairs is X^T L X, for the graph's Laplacian L.
  Matrix laplacian(sample.rows, sample.columns);
  for (int64_t row = 0; row < sample.rows; ++row) {
    for (const Neighbour& other : lists[row]) {
      for (int64_t d = 0; d < sample.columns; ++d) {
        const float difference = sample[row][d] - sample[other.index][d];
        laplacian[row][d] += difference;
        laplacian[other.index][d] -= difference;
      }
    }
  }
  const Eigensystem system = eigensystem_of(product(sample, laplacian, {.a = true}));
  const float typical = std::max(column_means(Matrix(1, system.values))[0], negligible);
  // Few rows give a noisy estimate, which is then trusted less.
  const float floor = 2 + 4 * static_cast<float>(sample.columns) / static_cast<float>(sample.rows);
  return scaled_axes(system, sample.columns, [&](float value) { return 1 / std::sqrt(floor + value / typical); });
}

}  // namespace

FeatureSpace::FeatureSpace(const Session& session, const Matrix& features, int64_t classes)
    : classes(classes), mean(column_means(features)) {
  if (!std::ranges::all_of(mean, [](float value) { return std::isfinite(value); })) {
    throw InputError("the network gives features that are not finite. Try --precision fp32, or another --init.");
  }
  const Matrix sample = shifted(first_rows(features, most_covariance_rows), mean, -centring);
  map = damping_of_the_strongest(unit_rows(sample), classes);
  map = product(damping_of_differences(session, unit_rows(product(sample, map, {.b = true}))), map);

  const Matrix mapped = product(shifted(features, mean, -centring), map, {.b = true});
  directions = unit_rows(mapped);
  neighbours = neighbours_among(session, directions, graph_neighbours);

  centred = shifted(mapped, column_means(mapped), -1);
  const double square = std::inner_product(centred.values.begin(), centred.values.end(), centred.values.begin(), 0.);
  const auto scale = static_cast<float>(square > 0 ? std::sqrt(static_cast<double>(centred.rows) / square) : 1);
  for (Matrix* matrix : {&centred, &map}) {
    for (float& value : matrix->values) value *= scale;
  }
}

}  // namespace tacit
