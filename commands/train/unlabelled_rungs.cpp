// The rungs of a run that learns from no labels. Any that the data has only judge between them.
#include <fmt/core.h>

#include <algorithm>

#include "commands/train/candidates.h"
#include "commands/train/rungs.h"
#include "commands/train/start.h"
#include "methods/registry.h"

namespace tacit {
namespace {

constexpr int64_t most_held_values = 1 << 26;  // Further features go straight to their file.
constexpr int64_t fewest_judging_labels = 200;
// In passes over one image, of which MoCo makes about three for each that it trains on.
constexpr double least_work_adapted = 6000;

}  // namespace

std::string climb_without_labels(Ladder& ladder) {
  const int64_t images = ladder.pool.images->size(), others = ladder.val() ? ladder.val()->size() : 0;
  const double share = ladder.flags.flag("small") ? 0.35 : 0.9;
  const std::shared_ptr<Network> start = ladder.best.network = ladder.starting_network(images + others, share);
  const double deadline =
      share * ladder.budget.seconds * std::max(0.9, static_cast<double>(images) / static_cast<double>(images + others));
  extend_sample(ladder, "sample", 64, most_held_values / start->embedder.model().feature_width(), deadline);
  const double pass = start->store.seconds_per_image();
  ladder.offer({.name = "features",
                .what = "the pretrained features",
                .seconds = pass * static_cast<double>(ladder.sample),
                .taken = true,
                .reason = "it is the first"},
               judged_by_votes(ladder, start));

  if (ladder.best.outcomes.scored() < fewest_judging_labels) {
    return "without 200 images in class folders, a gain by adapting could not be measured; --adapt gentle adapts "
           "anyway";
  }
  if (is_near_the_top(ladder)) return ends_near_the_top;
  const double again = pass * static_cast<double>(2 * (images + others) - ladder.sample - others);
  const double seconds = ladder.memos.decide("adapted-seconds", seconds_to_climb(ladder) - again);
  if (seconds < pass * least_work_adapted) return "too little time is left to adapt; more --minutes would try that";

  attempt(ladder, {"adapted", "the last blocks, adapted by MoCo"}, [&](Rung& rung) {
    const Candidate adapted = trained_candidate(ladder, rung, {}, [&] {
      const Method moco = listed_method("moco");
      train_rung(ladder, moco, rung_settings(ladder, moco, rung.name), ladder.data.train, seconds, true);
    });
    ladder.offer(judged(rung, ladder, adapted.outcomes, false), adapted);
  });
  return ends_with_all_tried;
}

}  // namespace tacit
