#include "train/run_record.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "dist/together.h"
#include "engine/random.h"
#include "io/hash.h"
#include "run/config_file.h"
#include "run/migrations.h"
#include "run/same_data.h"
#include "run/scored_set.h"
#include "run/work_meter.h"
#include "train/trainer.h"
#include "weights/stem.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

// A checkpoint lacks the settings that later releases add, so those count only where the user gives them.
void require_same_settings(const fs::path& folder, const SettingTexts& stored, const Settings& settings) {
  const SettingTexts now = settings.identity();
  const auto flag = [](const SettingTexts& texts, const std::string& name) {
    return texts.contains(name) ? fmt::format(" --{} {}", name, texts.at(name)) : " no --" + name;
  };
  SettingTexts both = stored;
  both.insert(now.begin(), now.end());
  std::string theirs, ours;
  for (const auto& [name, value] : both) {
    if (flag(stored, name) == flag(now, name) || !(stored.contains(name) || settings.given(name))) continue;
    theirs += flag(stored, name);
    ours += flag(now, name);
  }
  if (!theirs.empty()) refuse_logdir(folder, fmt::format("a run with{}, and this one has{}", theirs, ours));
}

// Empty for --fake.
std::string fingerprint_of_data(const Recipe& recipe) {
  if (recipe.own_data) return recipe.own_data->fingerprint;
  if (!recipe.data.train) return "";
  std::string text = fmt::format("{:016x}", recipe.data.train->fingerprint());
  for (const Stream& stream : recipe.streams) {
    if (stream.images != recipe.data.train) text += fmt::format("-{:016x}", stream.images->fingerprint());
  }
  return text;
}

// Pairs' fingerprint covers every file's size already.
std::string digest_of_data(const Recipe& recipe) {
  std::vector sets{recipe.data.train};
  for (const Stream& stream : recipe.streams) {
    if (stream.images != recipe.data.train) sets.push_back(stream.images);
  }
  return fmt::format("{:016x}", digest_of(sets));
}

// A run that resumes without its starting weights goes on naming them, so that its config still repeats it.
void keep_start_flag(const Trainable& method, const fs::path& config, Settings& settings) {
  std::optional<Settings> earlier = settings_in_config(config, training_settings(method));
  if (!earlier) return;  // The checkpoint alone is enough to resume.
  if (earlier->given(method.start_flag)) settings.resolve_as(method.start_flag, earlier->path(method.start_flag));
}

std::string precision_in(const Trainable& method, const fs::path& config) {
  std::optional<Settings> earlier = settings_in_config(config, training_settings(method));
  return earlier ? earlier->text("precision") : "";
}

void require_finite(const Checkpoint& checkpoint) {
  for (const auto& [name, array] : checkpoint.tensors) {
    if (std::ranges::all_of(array.values<float>(), [](float value) { return std::isfinite(value); })) continue;
    throw std::runtime_error(fmt::format(
        "{} is not finite at step {}, so no checkpoint was saved. Start again with a lower --lr and a new --logdir.",
        name, checkpoint.step));
  }
}

}  // namespace

// Precision is part of the name, so that trying another starts a new run.
fs::path default_run_folder(const Trainable& method, const Recipe& recipe, Settings& settings,
                            const std::string& init) {
  const auto named_after = [&](const SettingTexts& identity) {
    uint64_t hash = hash_text(fingerprint_of_data(recipe) + init + settings.text("precision", "auto"));
    for (const auto& [name, value] : identity) hash = hash_text(fmt::format(" {}={}", name, value), hash);
    return fs::path("runs") / fmt::format("{}-{:08x}", method.name, mix_bits(hash) >> 32);
  };
  for (const SettingTexts& then : first_format::as_recorded(method.name, settings)) {
    if (std::error_code absent; fs::exists(named_after(then), absent)) return named_after(then);
  }
  return named_after(settings.identity());
}

RunRecord::RunRecord(const Trainable& method, const Recipe& recipe, Settings& settings, Communicator& world,
                     Observer& observer, StartingWeights start)
    : recipe_(recipe),
      world_(world),
      retention_{settings.integer("keep", 20), settings.real("keep-hours", 2)},
      checkpoint_{.method = method.name,
                  .settings = settings.identity(),
                  .data = fingerprint_of_data(recipe),
                  .init = start.fingerprint,
                  .model = recipe.model},
      start_(std::move(start)) {
  if (checkpoint_.data.empty()) return;

  checkpoint_.data_digest = digest_of_data(recipe);
  require_same_data(
      world, [&] { return hash_text(checkpoint_.data + checkpoint_.data_digest); },
      recipe.own_data ? "--data" : "--labeled or --subset");
  path_ = settings.given("logdir") ? settings.path("logdir")
                                   : default_run_folder(method, recipe, settings, checkpoint_.init);
  together(world, [&] {
    if (world.ranks().rank != 0) return;
    folder_.emplace(path_, retention_);
    if (std::optional<Checkpoint> stored = folder_->find_checkpoint(observer)) {
      adopt(std::move(*stored), settings);
      precision_ = precision_in(method, folder_->config());
      if (start_.path.empty()) keep_start_flag(method, folder_->config(), settings);
    } else {
      require_no_other_run(method, settings);
    }
  });
  broadcast_header(world, checkpoint_);
  broadcast(world, precision_);
  checkpoint_.classes = recipe.classes;
}

// Other data changes the defaults, and other settings change the images drawn for other streams: hence the order.
void RunRecord::adopt(Checkpoint stored, const Settings& settings) {
  const auto main_data = [](const Checkpoint& of) { return of.data.substr(0, of.data.find('-')); };
  if (stored.method != checkpoint_.method) refuse_logdir(path_, "a run of tacit " + stored.method);
  if (main_data(stored) != main_data(checkpoint_))
    refuse_logdir(path_, recipe_.own_data ? "a run on other pairs" : "a run on other --data");
  require_same_settings(path_, stored.settings, settings);
  if (stored.data != checkpoint_.data)
    refuse_logdir(path_, "a run on other labelled images (--labeled, or a subset file)");
  if (!stored.data_digest.empty() && stored.data_digest != checkpoint_.data_digest) {
    throw InputError(fmt::format(
        "--logdir {} holds a run on these files as they were before some were changed. Put those back to resume it, or "
        "choose another --logdir.",
        path_.string()));
  }
  if (!checkpoint_.init.empty() && stored.init != checkpoint_.init) {
    throw InputError(
        fmt::format("--logdir {0} holds a run that did not start from the weights in {1} {2}. Leave out "
                    "{1} to resume it, or choose another folder.",
                    path_.string(), start_.flag, start_.path.string()));
  }
  stored.settings = checkpoint_.settings;
  stored.model = checkpoint_.model;
  stored.data_digest = checkpoint_.data_digest;
  checkpoint_ = std::move(stored);
}

// The folder may hold this run, ended before its first checkpoint, or a stranger's files.
void RunRecord::require_no_other_run(const Trainable& method, const Settings& settings) const {
  if (!fs::exists(folder_->config())) {
    std::vector<fs::path> logs{RunLog::metrics_file, RunLog::scores_file, "health.csv"};
    if (recipe_.rank_log) logs.push_back(recipe_.rank_log->path);
    for (const fs::path& log : logs) {
      if (!fs::exists(path_ / log)) continue;
      refuse_logdir(path_, fmt::format("a {} that this command did not write", log.string()));
    }
    return;
  }
  const std::optional<Settings> earlier = settings_in_config(folder_->config(), training_settings(method));
  SettingTexts stored = earlier ? earlier->identity() : SettingTexts();
  if (stored.empty()) refuse_logdir(path_, "a config.json that this command did not write");
  first_format::upgrade(method.name, stored);
  require_same_settings(path_, stored, settings);
}

std::string RunRecord::disk_summary(const State& state) const {
  if (!folder_) return "";
  const auto each = static_cast<double>(state.saved_bytes());
  const int64_t kept = std::min(retention_.newest, recipe_.schedule.total_steps());
  std::error_code unknown;
  const fs::space_info disk = fs::space(path_, unknown);
  return fmt::format(
      "disk    {} a checkpoint: up to {} for the newest {} (--keep){}{}", size_text(each),
      size_text(each * static_cast<double>(kept)), kept,
      retention_.every_hours > 0 ? fmt::format(", and one more every {:g} hours", retention_.every_hours) : "",
      unknown ? "" : fmt::format("; {} is free", size_text(static_cast<double>(disk.available))));
}

TuningRecord RunRecord::tuning() const {
  const std::string prefix = fmt::format("{}.", world_.ranks().rank);
  TuningRecord mine;
  for (const auto& [problem, choice] : checkpoint_.tuning) {
    if (problem.starts_with(prefix)) mine[problem.substr(prefix.size())] = choice;
  }
  return mine;
}

NamedArrays RunRecord::restore(State& state, uint64_t seed) {
  NamedArrays arrays = std::exchange(checkpoint_.tensors, {});
  together(world_, [&] {
    if (world_.ranks().rank != 0 || step() > 0) return;
    fit_stem(start_.run, recipe_.model.channels());
    arrays = start_.initial_values(state, seed);
  });
  start_.run = {};
  broadcast(world_, arrays);
  together(world_, [&] { state.write(arrays); });
  return arrays;
}

void RunRecord::begin(const Settings& settings, const Session& session, const std::vector<std::string>& metric_names) {
  // Each rank times its kernels for itself, so the record is kept by rank.
  std::vector<char> mine;
  for (const auto& [problem, choice] : session.backend->tuning()) {
    const std::string entry = fmt::format("{}.{}{}{}{}", world_.ranks().rank, problem, '\0', choice, '\0');
    mine.insert(mine.end(), entry.begin(), entry.end());
  }
  const std::vector<char> all = gather(world_, mine);
  for (size_t at = 0; at < all.size();) {
    const std::string problem = &all[at], choice = &all[at + problem.size() + 1];
    checkpoint_.tuning[problem] = choice;
    at += problem.size() + choice.size() + 2;
  }
  together(world_, [&] {
    if (!folder_) return;
    folder_->begin(settings.resolved(), step() > 0 ? checkpoint_names(checkpoint_.finished) : RunFolder::Names(),
                   [&] { keep_scores_with_their_set(path_, recipe_.data.val.get(), settings, session.observer); });
    if (start_.from_hub) start_.from_hub->keep_in(path_);
    log_.emplace(path_, metric_names, step());
  });
  if (const auto& log = recipe_.rank_log; log && !path_.empty()) {
    fs::create_directories(path_);  // On another machine, nobody has.
    fs::create_directories((path_ / log->path).parent_path());
    rank_log_.emplace(path_ / log->path, log->header, step(), log->step_of);
  }
}

void RunRecord::log(Progress& progress, bool applied) {
  EpochTally& tally = checkpoint_.tally;
  if (applied) tally.add(progress.metrics);
  progress.epoch_means = tally.means(progress.metrics);
  if (progress.step % recipe_.schedule.steps_per_epoch == 0) tally.end_epoch(progress.epoch);

  if (log_) log_->add(progress);
  if (!rank_log_ || !recipe_.rank_log) return;
  if (const std::string row = recipe_.rank_log->row(progress); !row.empty()) rank_log_->add(row);
}

void RunRecord::log(const Scores& scores, int64_t step) {
  if (log_) log_->add(scores, step);
}

void RunRecord::log_epoch(const Scores& scores, int64_t step) {
  log(scores, step);
  if (!scores.empty()) checkpoint_.tally.add_score(step / recipe_.schedule.steps_per_epoch, scores.front().value);
}

RunFolder::Names RunRecord::checkpoint_names(bool last) const {
  if (!recipe_.checkpoint_names) return {};
  const int64_t steps_per_epoch = recipe_.schedule.steps_per_epoch;
  const int64_t epoch = step() % steps_per_epoch == 0 ? step() / steps_per_epoch : 0;
  return recipe_.checkpoint_names({.epoch = epoch,
                                   .best = epoch > 0 && epoch == checkpoint_.tally.lowest_loss.epoch,
                                   .best_score = epoch > 0 && epoch == checkpoint_.tally.highest_score.epoch,
                                   .last = last});
}

// No checkpoint may be ahead of a log, or a crash would leave a gap in it.
void RunRecord::write(const State& state, int64_t step, double loss, NamedArrays derived, bool last) {
  checkpoint_.step = step;
  checkpoint_.loss = loss;
  checkpoint_.finished = step >= recipe_.schedule.total_steps();
  if (rank_log_) {
    rank_log_->sync();
    barrier(world_);
  }
  finish_saving();
  Checkpoint whole = checkpoint_;
  whole.tensors = state.gather(world_, folder_ && log_);
  if (!folder_ || !log_) return;
  whole.tensors.merge(derived);
  writing_ = std::async(std::launch::async, [&folder = *folder_, &log = *log_, names = checkpoint_names(last),
                                             whole = std::move(whole)]() mutable {
    require_finite(whole);
    log.sync();
    folder.save(std::move(whole), names);
  });
}

void RunRecord::save(const State& state, int64_t step, double loss, NamedArrays derived) {
  write(state, step, loss, std::move(derived), true);
  finish_saving();
}

bool RunRecord::still_saving() {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) writing_.get();
  return writing_.valid();
}

void RunRecord::finish_saving() {
  if (writing_.valid()) writing_.get();
}

}  // namespace tacit
