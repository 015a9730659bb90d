#include "evaluate/verification.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tacit {
namespace {

constexpr double below_any_cosine = -2, above_any_cosine = 2;

struct Trial {
  double cosine;
  bool same;
  int fold;
};

double cosine_of(const Features& features, const VerificationPair& pair) {
  const auto row = [&](int64_t index) {
    const auto found = std::ranges::lower_bound(features.indices, index);
    const bool readable = found != features.indices.end() && *found == index;
    return readable ? features.row(found - features.indices.begin()) : std::span<const float>();
  };
  const auto dot = [](std::span<const float> x, std::span<const float> y) {
    return std::inner_product(x.begin(), x.end(), y.begin(), 0., std::plus(), std::multiplies<double>());
  };
  const std::span<const float> a = row(pair.first), b = row(pair.second);
  const double cosine = a.empty() || b.empty() ? NAN : dot(a, b) / std::sqrt(dot(a, a) * dot(b, b));
  return std::isfinite(cosine) ? cosine : below_any_cosine;
}

// Trials are sorted by falling cosine, and those above a threshold are accepted. Of equally good
// thresholds this is the highest, midway between its two neighbours.
double best_threshold(const std::vector<Trial>& trials, int held_out) {
  double best = above_any_cosine, previous = above_any_cosine;
  int64_t gain = 0, best_gain = 0;  // Over accepting none.
  const auto try_above = [&](double cosine) {
    if (cosine == previous || gain <= best_gain) return;
    best_gain = gain;
    best = (previous + cosine) / 2;
  };
  for (const Trial& trial : trials) {
    if (trial.fold == held_out) continue;
    try_above(trial.cosine);
    gain += trial.same ? 1 : -1;
    previous = trial.cosine;
  }
  try_above(below_any_cosine);
  return best;
}

Score accuracy_over_folds(const std::vector<Trial>& trials) {
  const int folds = std::ranges::max(trials, {}, &Trial::fold).fold + 1;
  Score score{"verification", 0};
  for (int fold = 0; fold < folds; ++fold) {
    const double threshold = best_threshold(trials, fold);
    const auto right = std::ranges::count_if(
        trials, [&](const Trial& trial) { return trial.fold == fold && (trial.cosine > threshold) == trial.same; });
    score.value +=
        100. * static_cast<double>(right) / static_cast<double>(std::ranges::count(trials, fold, &Trial::fold) * folds);
  }
  return score;
}

}  // namespace

Scores verification_scores(const Features& features, const std::vector<VerificationPair>& pairs) {
  std::vector<Trial> trials;
  trials.reserve(pairs.size());
  for (const VerificationPair& pair : pairs) trials.push_back({cosine_of(features, pair), pair.same, pair.fold});
  std::ranges::sort(trials, std::greater(), &Trial::cosine);

  std::vector<double> impostors;
  for (const Trial& trial : trials) {
    if (!trial.same) impostors.push_back(trial.cosine);
  }
  Scores scores{accuracy_over_folds(trials)};
  int power = 1;
  for (size_t allowed = impostors.size() / 10; allowed > 0; allowed /= 10) {
    const auto accepted = std::ranges::count_if(
        trials, [&](const Trial& trial) { return trial.same && trial.cosine > impostors[allowed]; });
    scores.push_back({fmt::format("tar_at_far_1e-{}", power++),
                      100. * static_cast<double>(accepted) / static_cast<double>(trials.size() - impostors.size())});
  }
  return scores;
}

}  // namespace tacit
