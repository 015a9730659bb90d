// The arithmetic of `tacit train`'s frozen rungs, against plain loops in double precision and made-up clusters.
#include <cmath>
#include <numeric>
#include <set>

#include "engine/error.h"
#include "methods/ladder/fit.h"
#include "methods/ladder/paws_head.h"
#include "methods/ladder/pool.h"
#include "tests/support/catch.h"

namespace tacit {
namespace {

FeatureSpace space_of(const Matrix& features, int64_t classes) {
  Settings settings(joined({device_settings(), loader_settings()}));
  settings.inherit({{"device", "cpu"}, {"threads", "1"}}, "the test's");
  SingleProcess alone;
  Observer silence;
  return {Session(settings, alone, silence), features, classes};
}

struct Points {
  Matrix features;
  std::vector<int> truth;
  KnownLabels known;  // The first of each class.

  double accuracy_of(const Matrix& scores) const {
    const std::vector<int> guesses = largest_columns(scores);
    return std::inner_product(guesses.begin(), guesses.end(), truth.begin(), 0., std::plus(), std::equal_to()) /
           static_cast<double>(truth.size());
  }
};

// `place` is given a class, how far along it the point is from 0 to 1, and a row of noise to add to.
Points points_of(const std::vector<int>& sizes, float noise, const auto& place) {
  Points points{Matrix(std::accumulate(sizes.begin(), sizes.end(), 0), 12)};
  Random random(0, "points");
  for (float& value : points.features.values) value = noise * random.normal();
  for (int c = 0; c < std::ssize(sizes); ++c) {
    for (int i = 0; i < sizes[c]; ++i) {
      place(c, static_cast<float>(i) / static_cast<float>(sizes[c]), points.features[std::ssize(points.truth)]);
      points.truth.push_back(c);
      points.known.push_back(i == 0 ? c : -1);
    }
  }
  return points;
}

void in_clusters(int c, float /*along*/, std::span<float> row) { row[c] += 1; }

TEST_CASE("labels spread along two arcs, which their nearer ends would confuse") {
  const Points arcs = points_of({60, 60}, 0.01F, [](int c, float along, std::span<float> row) {
    const float angle = 3 * (c == 0 ? along : 1 - along);
    row[0] += std::cos(angle);
    row[1] += std::sin(angle);
    row[2] += c == 0 ? 0.3F : -0.3F;
  });
  const FeatureSpace space = space_of(arcs.features, 2);
  CHECK(arcs.accuracy_of(fit_to_labels(space, arcs.known)(arcs.features)) < 0.8);
  CHECK(arcs.accuracy_of(fit_to_guesses(space, propagate_labels(space, arcs.known))(arcs.features)) == 1);
}

TEST_CASE("guesses keep to the classes' own shares, however uneven") {
  for (const std::vector<int>& sizes : {std::vector{100, 100, 100}, std::vector{360, 30, 15}}) {
    const Points clusters = points_of(sizes, 0.12F, in_clusters);
    const FeatureSpace space = space_of(clusters.features, 3);
    const std::vector<float> shares = class_shares(space, clusters.known);
    for (int c = 0; c < 3; ++c) CHECK(std::abs(shares[c] - sizes[c] / static_cast<double>(space.centred.rows)) < 0.03);
    CHECK(clusters.accuracy_of(fit_to_labels(space, clusters.known)(clusters.features)) > 0.96);
    CHECK(clusters.accuracy_of(propagate_labels(space, clusters.known)) > 0.96);
    CHECK(clusters.accuracy_of(guess_by_linear_head(space, clusters.known)) > 0.96);
    CHECK(clusters.accuracy_of(guess_by_paws(space, clusters.known, 0)) > 0.96);
  }
}

TEST_CASE("bursts of near copies, with no path to a label, go to the nearest class") {
  const Points bursts = points_of({120, 120}, 1e-3F, [](int c, float along, std::span<float> row) {
    row[c] += 1;
    row[2 + 4 * c + static_cast<int>(4 * along)] += 0.4F;
  });
  CHECK(bursts.accuracy_of(propagate_labels(space_of(bursts.features, 2), bursts.known)) == 1);
}

TEST_CASE("identical features give finite heads, and infinite ones are refused") {
  Points same = points_of({4, 4}, 0, [](int, float, std::span<float> row) { row[0] = 1; });
  const FeatureSpace space = space_of(same.features, 2);
  for (const Matrix& guesses : {propagate_labels(space, same.known), guess_by_paws(space, same.known, 0),
                                guess_by_linear_head(space, same.known)}) {
    for (const float logit : fit_to_guesses(space, guesses)(same.features).values) CHECK(std::isfinite(logit));
  }
  same.features[3][1] = INFINITY;
  CHECK_THROWS_AS(space_of(same.features, 2), InputError);
}

TEST_CASE("a head on the raw features solves the ridge problem of the conditioned ones") {
  const Points clusters = points_of({30, 50, 20}, 0.4F, in_clusters);
  const FeatureSpace space = space_of(clusters.features, 3);
  const Matrix guesses = propagate_labels(space, clusters.known), &x = space.centred;
  const LinearHead head = fit_to_guesses(space, guesses);
  const Matrix outputs = head(clusters.features);
  const double ridge = 8e-4 * 100 + 20. / 3;
  // At the optimum the weights are X^T (targets - outputs) / ridge, and so the outputs follow from the residuals.
  for (int64_t c = 0; c < 3; ++c) {
    std::vector<double> weight(x.columns);
    double mean = 0;
    for (int64_t row = 0; row < x.rows; ++row) {
      mean += guesses[row][c] / static_cast<double>(x.rows);
      for (int64_t d = 0; d < x.columns; ++d) weight[d] += x[row][d] * (guesses[row][c] - outputs[row][c]) / ridge;
    }
    for (int64_t row = 0; row < x.rows; ++row) {
      CHECK(std::abs(std::inner_product(weight.begin(), weight.end(), x[row].begin(), mean) - outputs[row][c]) < 1e-3);
    }
  }
}

TEST_CASE("calibration finds the factor that drew the labels") {
  Matrix scores(20000, 3);
  Random random(0, "scores");
  for (float& score : scores.values) score = random.normal();
  std::vector<int> labels;
  for (int64_t row = 0; row < scores.rows; ++row) {
    const auto weight = [&](int c) { return std::exp(2.5 * scores[row][c]); };
    const double draw = random.uniform() * (weight(0) + weight(1) + weight(2));
    labels.push_back(draw < weight(0) ? 0 : draw < weight(0) + weight(1) ? 1 : 2);
  }
  CHECK(std::abs(calibrating_factor(scores, labels) - 2.5) < 0.1);
  // Four right answers are Laplace's five chances in six, and not certainty.
  const Matrix sure(2, {1, 0, 1, 0, 0, 1, 0, 1});
  CHECK(std::abs(calibrating_factor(sure, {0, 0, 1, 1}) - std::log(5.)) < 1e-2);
}

TEST_CASE("a label is scored only by a head that has not seen it") {
  const Folds folds({0, 1, 2, 0, 1, 0, 1, 0, 1, 0}, 3);
  CHECK(folds.fold_of[2] == Folds::none);  // Its class's only one.
  // This head knows the rows that it is told of, by heart, and guesses class 2 for others.
  Matrix features(10, 10);
  for (int row = 0; row < 10; ++row) features[row][row] = 1;
  const auto by_heart = [&](int without) {
    LinearHead head{Matrix(3, 10), {0, 0, 0.5}};
    const KnownLabels known = folds.known(10, without);
    for (int row = 0; row < 10; ++row) {
      if (known[row] >= 0) head.weight[known[row]][row] = 1;
    }
    return head;
  };
  const Fit fit(Fit(folds, folds.count, features, by_heart, 0.5).arrays());
  CHECK(fit.outcomes.scored() == 9);
  CHECK(fit.outcomes.top1() == 0);
  CHECK(largest_columns(fit.head()(features)) == folds.labels);
}

TEST_CASE("a contest is won where an exact sign test says so") {
  for (int gained = 0; gained <= 40; ++gained) {
    for (int lost = 0; lost <= 20; ++lost) {
      Outcomes challenger{{Outcomes::right, Outcomes::unscored}}, holder{{Outcomes::right, Outcomes::wrong}};
      for (int i = 0; i < gained + lost; ++i) {
        challenger.of_label.push_back(i < gained ? Outcomes::right : Outcomes::wrong);
        holder.of_label.push_back(i < gained ? Outcomes::wrong : Outcomes::right);
      }
      double chance = 0, term = std::pow(0.5, gained + lost);
      for (int k = 0; k <= lost; term *= (gained + lost - k) / (k + 1.), ++k) chance += term;
      CAPTURE(gained, lost, chance);
      if (std::abs(chance - 0.05) > 0.005) CHECK(Contest(challenger, holder).won() == (chance < 0.05));
      CHECK(Contest(holder, challenger).was_lost() == Contest(challenger, holder).won());
    }
  }
}

TEST_CASE("a pool has each image once, the labelled ones first and by turns, and no other label") {
  std::vector<int> labels(30);
  for (int i = 0; i < 30; ++i) labels[i] = i < 20 ? 0 : 1;
  const DatasetPtr set = make_dataset({1, 1}, std::vector<uint8_t>(90), labels, {"a", "b"});
  const Pool pool(set, subset(set, {0, 1, 2, 3, 28, 29}), 0);
  CHECK(std::set(pool.source.begin(), pool.source.end()).size() == 30);
  REQUIRE(pool.images->size() == 30);
  for (int64_t position = 0; position < 30; ++position) {
    CHECK(pool.images->name(position) == set->name(pool.source[position]));
    CHECK(pool.images->label(position) == (position < 6 ? labels[pool.source[position]] : -1));
  }
  CHECK(pool.images->label(0) != pool.images->label(1));
  CHECK(pool.images->label(2) != pool.images->label(3));
}

}  // namespace
}  // namespace tacit
