#include "commands/train/rungs.h"

#include <fmt/core.h>

#include <algorithm>

#include "commands/train/plan.h"
#include "dist/together.h"

namespace tacit {
namespace {

constexpr double share_for_a_student = 0.55;  // Of the budget.
constexpr double share_for_results = 0.06;    // The scores, the embeddings and the report.
constexpr double top1_near_the_top = 90;
constexpr int64_t most_missed_near_the_top = 100, fewest_trusted_labels = 20;
constexpr int64_t fewest_images_from_scratch = 2000;
constexpr const char* best_trunk_file = "best-trunk.safetensors";

}  // namespace

void extend_sample(Ladder& ladder, const std::string& name, int64_t least, int64_t count, double deadline) {
  PoolFeatures& store = ladder.best.network->store;
  if (NamedArrays earlier; !ladder.memos.recall(name, earlier)) {
    store.extend(least);
    store.extend(count, deadline);
  }
  const int64_t reached = std::min(store.tried(), std::max(least, count));
  ladder.sample = static_cast<int64_t>(ladder.memos.decide(name, static_cast<double>(reached)));
  store.extend(ladder.sample);
}

double seconds_to_climb(Ladder& ladder) {
  const double kept_back = share_for_results + (ladder.flags.flag("small") ? share_for_a_student : 0);
  return ladder.seconds_left() - ladder.seconds_for_a_head - kept_back * ladder.budget.seconds;
}

bool has_labels_enough_to_tell(const Ladder& ladder) {
  return ladder.record().rungs.front().labels >= labels_enough_to_tell;
}

std::optional<double> trusted_top1(const Ladder& ladder) {
  const Outcomes& outcomes = ladder.best.outcomes;
  return outcomes.scored() >= std::max(fewest_trusted_labels, ladder.classes() / 2) ? outcomes.top1() : std::nullopt;
}

// With many labels, what counts is that enough of them are wrong.
bool is_near_the_top(const Ladder& ladder) {
  return trusted_top1(ladder).value_or(0) >= top1_near_the_top &&
         ladder.best.outcomes.count(Outcomes::wrong) <= most_missed_near_the_top;
}

bool suits_a_small_network(const Ladder& ladder) {
  const DatasetPtr& images = ladder.pool.images;
  return is_small(images->typical_size()) && images->size() - ladder.pool.labelled >= fewest_images_from_scratch;
}

void pass_flags(const Ladder& ladder, const std::vector<std::string>& names, Settings& settings) {
  SettingSpecs specs = ladder.flags.specs();
  std::erase_if(specs, [&](const SettingSpec& spec) { return std::ranges::count(names, spec.name) == 0; });
  Settings chosen(specs);
  ladder.flags.pass_to(chosen);
  chosen.pass_to(settings);
}

Settings rung_settings(Ladder& ladder, const Method& method, const std::string& name) {
  Settings settings(command_settings(method));
  for (const SettingSpec& spec : joined({device_settings(), loader_settings()}))
    pass_flags(ladder, {spec.name}, settings);
  pass_flags(ladder,
             {"seed", "batch", "lr", "bn-groups", "accumulate", "recompute", "save-steps", "save-epochs",
              "save-minutes", "rank-timeout", "bands", "pixel-range"},
             settings);
  settings.inherit({{"logdir", ladder.memos.folder() / name}, {"no-score", "true"}, {"keep", "1"}, {"keep-hours", "0"}},
                   "the rung's");
  return settings;
}

std::filesystem::path file_of_the_best(const Ladder& ladder) {
  std::filesystem::path file = ladder.memos.folder() / best_trunk_file;
  Checkpoint weights = ladder.best.network->weights;
  weights.method = "features";
  if (ladder.world.ranks().rank == 0) write_safetensors(file, std::move(weights).pack());
  return file;
}

void require_finished(const Ladder& ladder, const TrainingResult& result) {
  if (ladder.world.ranks().rank == 0) std::filesystem::remove(ladder.memos.folder() / best_trunk_file);
  if (result.signal != 0) throw RungStopped{result};
}

void train_rung(Ladder& ladder, Method method, Settings settings, const DatasetPtr& images, double seconds,
                bool from_best) {
  if (from_best) {
    settings.inherit(ladder.best.network->weights.model.settings(), "the best rung's", {"image-size", "framing"});
    settings.inherit({{method.start_flag, file_of_the_best(ladder)}, {"adapt", "gentle"}}, "the rung's");
    pass_flags(ladder, {"trained-stages", "trunk-rate", "layer-decay"}, settings);
  }
  method.open = [images](Settings& /*settings*/) { return Splits{images}; };
  TrainingPlan plan =
      plan_training(std::move(method), std::move(settings), {images}, seconds, ladder.world, ladder.observer);
  require_finished(ladder, train(plan.method, plan.settings, ladder.world, ladder.observer));
}

void attempt(Ladder& ladder, Rung rung, const std::function<void(Rung&)>& climb) {
  const std::string name = rung.name + "-failure";
  NamedArrays failure;
  const auto keep = [&, began = ladder.memos.seconds()](std::string_view cause) {
    failure["cause"] = Array::of({std::ssize(cause)}, std::vector<uint8_t>(cause.begin(), cause.end()));
    ladder.memos.keep(name, failure, rung.seconds = ladder.memos.seconds() - began);
  };
  try {
    if (!ladder.memos.recall(name, failure)) return climb(rung);
  } catch (const OutOfMemory& error) {
    keep(error.what());
  } catch (const Shared<std::runtime_error>& error) {
    keep(error.what());
  }
  const std::vector<std::byte>& cause = failure["cause"].bytes;
  rung.taken = false;
  rung.reason = "it failed, as " + std::string(reinterpret_cast<const char*>(cause.data()), cause.size());
  ladder.offer(rung, {});
}

Rung judged(Rung rung, const Ladder& ladder, const Outcomes& outcomes, bool better_on_average) {
  const Contest contest(outcomes, ladder.best.outcomes);
  const std::string tally = fmt::format("it gains {} and loses {}", contest.gained, contest.lost);
  if (contest.won() || contest.was_lost()) {
    rung.taken = contest.won();
    rung.reason = tally;
  } else if (!has_labels_enough_to_tell(ladder) && better_on_average) {
    rung.taken = true;
    rung.reason = "too few labels to tell, and it is better on average";
  } else {
    rung.reason = tally + ", which noise could do";
  }
  return rung;
}

}  // namespace tacit
