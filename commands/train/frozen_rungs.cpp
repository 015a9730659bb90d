// The rungs that leave the pretrained network as it is.
#include <fmt/core.h>

#include <algorithm>

#include "commands/train/rungs.h"
#include "commands/train/start.h"
#include "methods/ladder/paws_head.h"

namespace tacit {
namespace {

// Propagation gains little beyond the first.
constexpr int64_t enough_unlabelled = 5000, needed_images = 2500, images_per_class = 50;
constexpr double most_guesses = 2e7, guesses_in_a_second = 3e4;  // Rows times classes. The second is of the budget.
// Without a second label in any class, nothing can be held out. One label a class is right about this often.
constexpr double uncalibrated_confidence = 0.75;

// The share of the budget for the features: less where a network is likely to train after them.
double share_for_features(Ladder& ladder) {
  const double share = suits_a_small_network(ladder) ? 0.32 : ladder.pool.labelled >= 200 ? 0.4 : 0.7;
  return ladder.flags.flag("small") ? std::min(share, 0.35) : share;
}

using Guesser = std::function<LinearHead(const FeatureSpace&, const KnownLabels&)>;

class FrozenRungs {
 public:
  explicit FrozenRungs(Ladder& ladder) : ladder_(ladder), folds_(ladder.folds()) {}

  // Returns the seconds that its fitting took.
  double climb(Rung rung, const Guesser& guesser, double seconds_before = 0) {
    const NamedArrays memo = ladder_.memos.remember(rung.name, [&] {
      const Matrix features = ladder_.features_of(*ladder_.best.network);
      if (!space_) space_.emplace(ladder_.alone(), features, ladder_.classes());
      const auto fitter = [&](int without) { return guesser(*space_, folds_.known(features.rows, without)); };
      return Fit(folds_, folds_.count, features, fitter, uncalibrated_confidence).arrays();
    });
    const Fit fit(memo);
    rung.seconds = seconds_before + seconds_of(memo);
    if (ladder_.best.fit) {
      rung = judged(rung, ladder_, fit.outcomes, true);
    } else {
      rung.taken = true;
      rung.reason = "it is the first";
    }
    ladder_.offer(rung, {ladder_.best.network, fit, fit.outcomes});
    return seconds_of(memo);
  }

 private:
  Ladder& ladder_;
  Folds folds_;
  std::optional<FeatureSpace> space_;
};

LinearHead by_propagation(const FeatureSpace& space, const KnownLabels& known) {
  return fit_to_guesses(space, propagate_labels(space, known));
}

// The three guess wrongly in different places, and their mean is better than each. PAWS gains most from a label or two
// a class. With more, it sometimes gives a whole cluster to the wrong class, so its half passes to the linear head.
LinearHead by_paws_too(const FeatureSpace& space, const KnownLabels& known, uint64_t seed) {
  const int64_t labels = std::ranges::count_if(known, [](int label) { return label >= 0; });
  const float weight_of_paws = std::min(1.F, 2 * static_cast<float>(space.classes) / static_cast<float>(labels));
  const Matrix by_heads =
      mean_of(guess_by_linear_head(space, known), guess_by_paws(space, known, seed), weight_of_paws);
  return fit_to_guesses(space, mean_of(propagate_labels(space, known), by_heads));
}

}  // namespace

std::string climb_with_labels(Ladder& ladder) {
  const int64_t classes = ladder.classes(), images = ladder.pool.images->size(), labelled = ladder.pool.labelled;
  const double share = share_for_features(ladder), deadline = 1.25 * share * ladder.budget.seconds;
  ladder.best.network =
      ladder.starting_network(std::min(images, std::max(needed_images, images_per_class * classes)), share);
  const PoolFeatures& store = ladder.best.network->store;
  const auto affordable =
      static_cast<int64_t>(share * images_within(ladder.budget, ladder.best.network->embedder.model()));
  const double guesses = std::clamp(guesses_in_a_second * ladder.budget.seconds, most_guesses / 20, most_guesses);
  const int64_t count = std::min({images, affordable, most_sampled_images, static_cast<int64_t>(guesses) / classes,
                                  labelled + std::max(enough_unlabelled, 2 * images_per_class * classes)});

  // A few unlabelled images show where the features' centre is. Every class needs its first labels, whatever the time.
  const int64_t least = std::min(images, std::max<int64_t>(2 * classes, 64));
  extend_sample(ladder, "labelled-sample", least, std::min(count, labelled + 64), deadline);
  const int64_t first = ladder.sample;
  FrozenRungs(ladder).climb({"linear", "a linear head on frozen features"}, fit_to_labels,
                            store.seconds_per_image() * static_cast<double>(first));

  if (first >= labelled) extend_sample(ladder, "sample", first, count, deadline);
  if (ladder.sample < images) {
    ladder.observer.note(fmt::format("sample  {} of the {} images, with {} of the {} labels", ladder.sample, images,
                                     std::min(ladder.sample, labelled), labelled));
  }
  if (ladder.has_unlabelled()) {
    FrozenRungs rungs(ladder);
    ladder.seconds_for_a_head =
        rungs.climb({"propagation", "labels spread to the unlabelled images' nearest neighbours"}, by_propagation,
                    store.seconds_per_image() * static_cast<double>(ladder.sample - first));
    if (ladder.memos.decide("paws-seconds", ladder.seconds_left()) <= 4 * ladder.seconds_for_a_head)
      return "too little time is left for more";
    if (classes <= most_paws_head_classes) {
      rungs.climb({"paws", "PAWS on a head over the frozen trunk"},
                  [&](const auto& space, const auto& known) { return by_paws_too(space, known, ladder.seed); });
    }
  }
  return climb_trained_rungs(ladder);
}

}  // namespace tacit
