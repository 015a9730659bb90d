#include "methods/paws/suncet_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "data/sources/label_files.h"
#include "engine/error.h"
#include "methods/common/labels.h"
#include "methods/supervised/finetune.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

constexpr int64_t steps_per_row = 10, classifier_batch_per_shard = 256;

bool is_fine_tuning(const SuncetConfig& config) { return config.stage.ends_with("fine_tune"); }

std::string result_name(const SuncetConfig& config) {
  if (!is_fine_tuning(config)) return config.tag + "-latest";
  return config.tag + (config.stage == "fine_tune" ? "-fine-tune" : "-fine-tune-SNN");
}

fs::path log_of(const SuncetConfig& config, int rank) {
  return config.folder / fmt::format("{}_r{}.csv", config.tag, rank);
}

Paths pretraining_names(const SuncetConfig& config, const SavePoint& point) {
  Paths names{result_of(config)};
  if (point.best) names.push_back(config.folder / (config.tag + "-best.safetensors"));
  if (point.epoch > 0 && point.epoch % (point.epoch < 50 ? 10 : 50) == 0) {
    names.push_back(config.folder / fmt::format("{}-ep{}.safetensors", config.tag, point.epoch));
  }
  return names;
}

// Rows of the epoch, the step within it, and means since it began: of two losses, and of the step's own time.
class LogRows {
 public:
  LogRows(int64_t steps_per_epoch, std::string first_loss, std::string second_loss)
      : steps_per_epoch_(steps_per_epoch), first_(std::move(first_loss)), second_(std::move(second_loss)) {}

  std::string operator()(const Progress& progress) {
    const int64_t within = (progress.step - 1) % steps_per_epoch_;
    if (within == 0) seconds_ = steps_ = 0;
    seconds_ += std::max(progress.seconds - progress.seconds_waiting, 0.);
    ++steps_;
    if (within % steps_per_row != 0 && std::isfinite(progress.metrics[0].second)) return {};
    const auto mean_of = [&](const std::string& name) {
      const auto found = std::ranges::find(progress.epoch_means, name, &NamedValues::value_type::first);
      return found == progress.epoch_means.end() ? 0 : found->second;
    };
    return fmt::format("{},{},{:.5f},{:.5f},{:.0f}", progress.epoch, within, mean_of(first_), mean_of(second_),
                       1000 * seconds_ / steps_);
  }

 private:
  int64_t steps_per_epoch_;
  std::string first_, second_;
  double seconds_ = 0, steps_ = 0;
};

RankLog rank_log(const SuncetConfig& config, const Recipe& recipe, int rank) {
  const int64_t steps_per_epoch = recipe.schedule.steps_per_epoch;
  const bool paws = config.stage == "paws_train", simclr = recipe.streams.size() > 1;
  return {.path = log_of(config, rank),
          .header = fmt::format("epoch,itr,{},time (ms)",
                                paws ? "paws-xent-loss,paws-me_max-reg" : "suncet-loss,simclr-loss"),
          .row = paws ? LogRows(steps_per_epoch, "cross_entropy", "me_max")
                      : LogRows(steps_per_epoch, simclr ? "suncet" : "loss", "simclr"),
          .step_of = [steps_per_epoch](const std::string& row) {
            int64_t epoch = 0, within = 0;
            char comma = 0;
            std::istringstream(row) >> epoch >> comma >> within;
            return (epoch - 1) * steps_per_epoch + within + 1;
          }};
}

}  // namespace

fs::path run_folder_of(const SuncetConfig& config) {
  if (is_fine_tuning(config)) return config.folder / result_name(config);
  std::error_code absent;
  const fs::path own = config.folder / config.tag;
  const bool taken = fs::exists(config.folder / "config.json", absent) && !fs::exists(log_of(config, 0), absent) &&
                     !fs::exists(result_of(config), absent);
  return taken || fs::exists(own / "config.json", absent) ? own : config.folder;
}

fs::path result_of(const SuncetConfig& config) { return config.folder / (result_name(config) + ".safetensors"); }

fs::path find_start_file(const SuncetConfig& config) {
  constexpr std::string_view theirs = ".pth.tar";
  const std::string named = config.folder / config.start_file;
  const std::string ours =
      named.ends_with(theirs) ? named.substr(0, named.size() - theirs.size()) + ".safetensors" : named;
  for (const std::string& path : {ours, named}) {
    if (std::error_code absent; fs::exists(path, absent)) return path;
  }
  throw InputError(fmt::format("{} names {}, which does not exist{}. Correct it, or run the pre-training first.",
                               config.start_origin, named, ours == named ? "" : ", nor does its .safetensors"));
}

Method with_suncet_files(Method method, const SuncetConfig& config) {
  method.resolve = [resolve = method.resolve, config](Settings& settings, const Splits& data, Ranks ranks) {
    Recipe recipe = resolve(settings, data, ranks);
    recipe.data.notes.insert(recipe.data.notes.begin(), config.notes.begin(), config.notes.end());
    if (is_fine_tuning(config)) {
      recipe.checkpoint_names = [config](const SavePoint&) { return Paths{result_of(config)}; };
    } else {
      recipe.checkpoint_names = [config](const SavePoint& point) { return pretraining_names(config, point); };
      recipe.rank_log = rank_log(config, recipe, ranks.rank);
    }
    return recipe;
  };
  return method;
}

Method suncet_classifier_method(const SuncetConfig& config, int64_t shards) {
  Method method = with_suncet_files(finetune_method(), config);
  method.resolve = [resolve = method.resolve, config, shards](Settings& settings, Splits data, Ranks ranks) {
    const int64_t images = data.train ? resolve_labels(settings, data).train->size() : INT64_MAX;
    const int64_t per_shard = std::clamp<int64_t>(images / shards, 1, classifier_batch_per_shard);
    settings.give("batch", std::to_string(per_shard * shards), "the default of --batch");
    settings.give("bn-groups", std::to_string(shards), "the default of --bn-groups");
    if (config.held_out.empty() || settings.given("val") || settings.flag("no-score"))
      return resolve(settings, data, ranks);

    data.val = subset(data.train, read_subset_file(config.held_out, *data.train));
    Recipe recipe = resolve(settings, data, ranks);
    recipe.summary.push_back(
        fmt::format("score   on {}; the best epoch becomes {}", config.held_out.string(), result_of(config).string()));
    recipe.score_epochs = 1;
    recipe.checkpoint_names = [result = result_of(config)](const SavePoint& point) {
      return point.best_score || !fs::exists(result) ? Paths{result} : Paths();
    };
    return recipe;
  };
  return method;
}

}  // namespace tacit
