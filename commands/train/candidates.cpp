#include "commands/train/candidates.h"

#include <fmt/core.h>

#include <algorithm>

namespace tacit {
namespace {

constexpr int64_t most_judging_images = 10000;

std::shared_ptr<Network> network_of_rung(Ladder& ladder, const std::string& name) {
  const Checkpoint run =
      load_weights_on_all_ranks(ladder.memos.folder() / name, "--logdir", ladder.world, ladder.observer);
  auto network = std::make_shared<Network>(name, ladder.session, run, ladder.pool, ladder.memos);
  network->store.extend(ladder.sample);
  return network;
}

// In percent, on the unlabelled rows that were never taught, if there are any.
std::optional<double> agreement_with_the_best(const Ladder& ladder, const Folds& folds, const Matrix& logits) {
  const std::vector<int> ours = largest_columns(logits), theirs = largest_columns(best_guesses(ladder, Folds::none));
  double rows = 0, alike = 0;
  for (int64_t row = std::ssize(folds.labels); row < logits.rows; ++row) {
    rows += is_never_taught(row) ? 1 : 0;
    alike += is_never_taught(row) && ours[row] == theirs[row] ? 1 : 0;
  }
  return rows > 0 ? std::optional(100 * alike / rows) : std::nullopt;
}

// To what the network's own features make of the labels, and to the best rung's guesses, in equal parts.
NamedArrays fit_head(Ladder& ladder, const Network& network, const Folds& folds, HeadFitting fitting) {
  const Matrix features = ladder.features_of(network);
  const FeatureSpace space(ladder.alone(), features, ladder.classes());
  const auto fitter = [&](int without) {
    const KnownLabels known = folds.known(features.rows, without);
    if (!ladder.has_unlabelled()) return fit_to_labels(space, known);
    return fit_to_guesses(space, mean_of(propagate_labels(space, known), best_guesses(ladder, without)),
                          fitting.ridge_share);
  };
  const Fit fit(folds, fitting.scored_folds, features, fitter, ladder.best.fit.value().confidence);
  NamedArrays arrays = fit.arrays();
  if (const auto agreement = agreement_with_the_best(ladder, folds, fit.head()(features))) {
    arrays["agreement"] = Array::of({}, std::vector{*agreement});
  }
  return arrays;
}

}  // namespace

Matrix best_guesses(const Ladder& ladder, int without) {
  return softmax(ladder.best.fit.value().without(without)(ladder.features_of(*ladder.best.network)));
}

Candidate judged_by_votes(Ladder& ladder, const std::shared_ptr<Network>& network) {
  const NamedArrays memo = ladder.memos.remember(network->name + "-votes", [&] {
    const Features features = network->store.first(std::min(ladder.sample, most_judging_images));
    const DatasetPtr images =
        subset(ladder.pool.images, indices_between(0, std::min(ladder.sample, most_judging_images)));
    Outcomes outcomes{std::vector(images->size(), Outcomes::unscored)};
    if (can_score({images})) {
      Voting voting = voting_among(*images);
      voting.leave_one_out = true;
      for (const Prediction& guess :
           vote(ladder.alone(), features, Voters(ladder.alone(), features, *images), voting)) {
        const int label = images->label(guess.index);
        if (label >= 0) outcomes.of_label[guess.index] = guess.classes[0] == label ? Outcomes::right : Outcomes::wrong;
      }
    }
    return NamedArrays{{"outcomes", outcomes.array()}};
  });
  return {network, std::nullopt, {memo.at("outcomes").values<int32_t>()}};
}

Candidate trained_candidate(Ladder& ladder, Rung& rung, HeadFitting fitting, const std::function<void()>& train) {
  const std::optional<Folds> folds = ladder.has_classes() ? std::optional(ladder.folds()) : std::nullopt;
  std::shared_ptr<Network> network;
  const auto prepare = [&] {
    ladder.observer.note(fmt::format("trying  {}: {}", rung.name, rung.what));
    train();
    network = network_of_rung(ladder, rung.name);
  };
  const auto make = [&] { return folds ? fit_head(ladder, *network, *folds, fitting) : NamedArrays(); };
  const NamedArrays memo = ladder.memos.remember(rung.name, make, prepare);
  if (!network) network = network_of_rung(ladder, rung.name);
  rung.seconds = seconds_of(memo);
  if (!folds) return judged_by_votes(ladder, network);
  if (memo.contains("agreement")) rung.agreement = memo.at("agreement").values<double>().at(0);
  const Fit fit(memo);
  return {network, fit, fit.outcomes};
}

}  // namespace tacit
