// The rungs that train a network on the labels and on the best rung's guesses.
#include <fmt/core.h>

#include <algorithm>

#include "commands/train/candidates.h"
#include "commands/train/rungs.h"
#include "methods/registry.h"

namespace tacit {
namespace {

constexpr int64_t fewest_held_out = 40;
constexpr double share_of_guesses = 0.6;  // Of each class's, the surest are taught.
// In passes of the pretrained network over one image. With less time, a training would have only a few hundred steps.
constexpr double least_work_from_scratch = 1500, least_work_unfrozen = 2000;

class TrainedRungs {
 public:
  explicit TrainedRungs(Ladder& ladder)
      : ladder_(ladder),
        folds_(ladder.folds()),
        held_out_(std::ranges::count(folds_.fold_of, 0) >= fewest_held_out ? 0 : Folds::none) {}

  bool holds_labels_out() const { return held_out_ != Folds::none; }

  // PAWS from scratch. It sees all the images, where the pretrained network saw a sample.
  void small(Rung& rung, double seconds) {
    const Method paws = listed_method("paws");
    // Its features have few strong directions, and the usual ridge would silence the rest.
    const HeadFitting fitting{.scored_folds = scored_folds(), .ridge_share = 0.1F};
    const Candidate candidate = trained_candidate(ladder_, rung, fitting, [&] {
      Settings settings = rung_settings(ladder_, paws, rung.name);
      settings.give("no-flip", "true", "the rung's --no-flip");  // The images may be digits or letters.
      const DatasetPtr& images = ladder_.pool.images;
      const DatasetPtr all =
          subset(images, indices_between(0, images->size()), lessons(rung.name, images->size()), images->classes());
      train_rung(ladder_, paws, settings, all, seconds, false);
    });
    // One that was always right would agree with the best rung as often as that is right.
    const double bar = trusted_top1(ladder_).value_or(100 * ladder_.best.fit.value().confidence);
    const double agreement = rung.agreement.value_or(0);
    rung = judged(rung, ladder_, candidate.outcomes, agreement >= bar);
    if (!holds_labels_out()) {
      rung.reason = fmt::format("too few labels to tell, and it agrees with the best rung {} often than that is right",
                                rung.taken ? "more" : "less");
    }
    ladder_.offer(rung, candidate);
  }

  void unfrozen(Rung& rung, double seconds) {
    const Method finetune = listed_method("finetune");
    const Candidate candidate = trained_candidate(ladder_, rung, {scored_folds()}, [&] {
      std::vector<int> labels = lessons(rung.name, ladder_.sample);
      std::vector<int64_t> taught = indices_between(0, ladder_.sample);
      std::erase_if(taught, [&](int64_t position) { return labels[position] < 0; });
      std::erase(labels, -1);
      const DatasetPtr images = subset(ladder_.pool.images, taught, labels, ladder_.recipe.classes);
      train_rung(ladder_, finetune, rung_settings(ladder_, finetune, rung.name), images, seconds, true);
    });
    ladder_.offer(judged(rung, ladder_, candidate.outcomes, false), candidate);
  }

 private:
  int scored_folds() const { return holds_labels_out() ? 1 : 0; }

  // A class, or -1, for each of the pool's first `count` images. The held-out labels have had no part in them.
  std::vector<int> lessons(const std::string& rung, int64_t count) {
    const NamedArrays memo = ladder_.memos.remember(rung + "-lessons", [&] {
      const Matrix guesses = best_guesses(ladder_, held_out_);
      KnownLabels taught = folds_.known(guesses.rows, held_out_), guessed = largest_columns(guesses);
      for (int64_t row = 0; row < guesses.rows; ++row) {
        if (row < std::ssize(folds_.labels) || is_never_taught(row)) guessed[row] = -1;
      }
      for (std::vector<int64_t>& rows : members_of_classes(guessed, ladder_.classes())) {
        std::ranges::stable_sort(rows, std::greater(), [&](int64_t row) { return guesses[row][guessed[row]]; });
        rows.resize(static_cast<size_t>(share_of_guesses * static_cast<double>(rows.size())));
        for (const int64_t row : rows) taught[row] = guessed[row];
      }
      return NamedArrays{{"classes", Array::of({guesses.rows}, taught)}};
    });
    const std::vector<int> of_row = memo.at("classes").values<int32_t>();
    std::vector<int> labels(count, -1);
    for (size_t row = 0; row < of_row.size(); ++row)
      labels[ladder_.best.network->store.all().indices[row]] = of_row[row];
    return labels;
  }

  Ladder& ladder_;
  Folds folds_;
  int held_out_;  // The fold that no network is taught.
};

}  // namespace

std::string climb_trained_rungs(Ladder& ladder) {
  if (is_near_the_top(ladder)) return ends_near_the_top;
  TrainedRungs rungs(ladder);
  const double pass = ladder.best.network->store.seconds_per_image();
  const double seconds = ladder.memos.decide("trained-seconds", seconds_to_climb(ladder));
  // An unfrozen network must go through the sample again, and then through validation images.
  const double again = pass * static_cast<double>(ladder.sample + std::min<int64_t>(ladder.sample / 2, 1000));
  const bool may_be_small = suits_a_small_network(ladder) && !ladder.flags.flag("small");
  const bool may_unfreeze = rungs.holds_labels_out() && (has_labels_enough_to_tell(ladder) || !may_be_small);
  if (!may_be_small && !may_unfreeze) {
    return "fine-tuning on so few labels does no better on average, and a gain could not be told from noise";
  }
  const bool both = may_be_small && may_unfreeze && seconds / 2 - again >= pass * least_work_unfrozen;
  if (may_unfreeze && (both || !may_be_small)) {
    const double time = (both ? seconds / 2 : seconds) - again;
    if (time < pass * least_work_unfrozen) return "too little time is left to fine-tune; more --minutes would try that";
    attempt(ladder, {"unfrozen", "the last blocks, fine-tuned on the labels and the best rung's guesses"},
            [&](Rung& rung) { rungs.unfrozen(rung, time); });
  }
  if (may_be_small) {
    if (seconds < pass * least_work_from_scratch)
      return "too little time is left to train; more --minutes would try that";
    attempt(ladder, {"small", "a small network, trained by PAWS from the best rung's guesses"},
            [&](Rung& rung) { rungs.small(rung, both ? seconds / 2 : seconds); });
  }
  return ends_with_all_tried;
}

}  // namespace tacit
