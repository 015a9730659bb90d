#include "train/trainer.h"

#include <fmt/core.h>

#include <algorithm>
#include <system_error>

#include "dist/together.h"
#include "run/same_data.h"
#include "run/scores.h"
#include "train/loop.h"
#include "train/profile.h"
#include "train/run_defaults.h"
#include "weights/pixel_choice.h"
#include "weights/start.h"

namespace tacit {
namespace {

void announce(const Session& session, const Recipe& recipe, const RunRecord& record, const StepRunner& runner,
              bool scored) {
  Observer& observer = session.observer;
  for (const std::string& note : recipe.data.notes) observer.note(note);
  if (const Dataset* images = recipe.data.train.get()) {
    observer.note(fmt::format("data    {} training images{}{}{}", images->size(),
                              recipe.data.val ? fmt::format(", {} for validation", recipe.data.val->size()) : "",
                              images->classes().empty() ? "" : fmt::format(", {} classes", images->classes().size()),
                              runner.data_is_on_device() ? ", kept on the GPU" : ""));
  }
  tell_recipe(recipe, scored, observer);
  const int ranks = session.world.ranks().count;
  observer.note(fmt::format("device  {} ({}), {}{}", session.backend->name(), session.backend->description(),
                            session.precision_name, ranks > 1 ? fmt::format(", {} ranks", ranks) : ""));
  observer.note(record.path().empty()
                    ? "run     synthetic input; nothing is saved"
                    : fmt::format("run     {}{}", record.path().string(),
                                  record.step() > 0 ? fmt::format(", resumed at step {}", record.step()) : ""));
}

void fit_into_steps(Recipe& recipe, int64_t steps) {
  RateSchedule& schedule = recipe.schedule;
  schedule.steps = steps;
  // Its epochs may be too few to step by.
  if (schedule.decay == RateSchedule::Decay::cosine_by_epoch) schedule.decay = RateSchedule::Decay::cosine;
  recipe.summary.push_back(fmt::format("steps   that schedule is fitted into {} steps", steps));
}

Splits open_training_data(const Trainable& method, Settings& settings, Communicator& world) {
  return open_on_all_ranks(world, "--data", [&] { return settings.flag("fake") ? Splits() : method.open(settings); });
}

Recipe recipe_on_all_ranks(const Trainable& method, Settings& settings, const Splits& data, Communicator& world) {
  Recipe recipe{};
  together(world, [&] { recipe = fitted_recipe(method, settings, data, world.ranks()); });
  return recipe;
}

TrainingResult run_training(const Trainable& method, Settings& settings, Watchdog& world, Observer& observer) {
  require_precision_for_training(settings);
  StartingWeights start = load_starting_weights(settings, method.start_flag, world, observer);
  const Recipe recipe = recipe_of_launch(method, start, settings, world, observer);
  const LoopOptions options{
      .seed = static_cast<uint64_t>(settings.integer("seed", 0)),
      .last_step = std::min(settings.integer("max-steps", INT64_MAX), recipe.schedule.total_steps()),
      .saves = {settings.integer("save-steps", 0), settings.integer("save-epochs", 0),
                settings.real("save-minutes", 15)},
      .scored = !settings.flag("no-score")};

  RunRecord record(method, recipe, settings, world, observer, std::move(start));
  world.set_step(record.step());
  Session session(settings, world, observer, record.tuning(), record.precision());
  session.saving = memory_saving_of(settings);
  State state(*session.backend);
  const std::unique_ptr<Learner> learner = recipe.make_learner(state, session.precision);
  const auto score = [&](bool of_start = false) {
    Scores scores = learner->score(session);
    if (of_start && record.pretrained()) std::ranges::move(learner->trunk_scores(session), std::back_inserter(scores));
    record.log(scores, record.step());
    return scores;
  };

  TrainingResult result;
  std::optional<HealthMonitor> health;
  {
    const std::unique_ptr<Profiler> profiler = open_profiler(settings, session);
    StepRunner runner(session, recipe, *learner, state, options.seed, record.step(), profiler.get());
    NamedArrays at_start = record.restore(state, options.seed);
    std::erase_if(at_start, [&](const auto& each) { return record.step() > 0 || !each.first.starts_with("encoder."); });
    announce(session, recipe, record, runner, options.scored);
    record.begin(settings, session, runner.metric_names());
    if (const std::string disk = record.disk_summary(state); !disk.empty()) observer.note(disk);
    if (options.scored && record.step() == 0) result.untrained_scores = score(true);
    tell_scores(observer, result.untrained_scores, record.pretrained() ? "at the start" : "untrained");
    health.emplace(session, recipe, *learner,
                   HealthMonitor::Run{record.path(), record.step(), record.pretrained(), options.scored, method.explain,
                                      std::move(at_start)});
    run_steps({session, recipe, *learner, state, runner, record, world, *health}, options, result);
    if (profiler) report_profile(*profiler, runner.trace(), session, record.path());
  }
  if (!record.path().empty()) result.checkpoint = latest_checkpoint_in(record.path());
  if (options.scored && result.signal == 0 && result.scores.empty()) result.scores = score();
  tell_scores(observer, result.scores, "trained");
  tell_parts(observer, result.scores);
  if (result.signal == 0) {
    const Scores baselines = options.scored ? learner->baselines(session) : Scores();
    if (options.scored) record.log(baselines, record.step());
    tell_scores(observer, baselines, "for comparison");
    health->conclude(result.step, result.scores, baselines);
    result.scores.insert(result.scores.end(), baselines.begin(), baselines.end());
  }
  result.verdict = health->verdict();
  return result;
}

}  // namespace

SettingSpecs training_settings(const Trainable& method) {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  const SettingSpecs shared{
      {"data", path, execution,
       "Images: a folder, class folders, a list or table, tar or zip archives, CIFAR-10 or IDX files"},
      {"val", path, scoring, "Labelled images to score on; default: the data's own validation split"},
      {"fake", flag, launch, "Train on synthetic input, 100 steps an epoch, and save nothing"},
      {"logdir", path, launch, "The run folder; default: runs/<command>-<hash of the settings>"},
      {method.start_flag, path, execution,
       "What a new run starts from: a run, a file of weights, dinov2-small or hf:OWNER/REPO"},
      {"batch", integer, result, "Images a step, over all ranks", 1},
      {"epochs", integer, result, "Passes over the data", 1},
      {"steps", integer, result, "Fit the whole schedule into this many steps", 1},
      {"lr", real, result, "The peak learning rate, as it is: not scaled by the batch"},
      {"bn-groups", integer, result, "Parts of the batch with batch-norm statistics of their own", 1},
      {"seed", integer, result, "Keys every random draw (0)", 0, 0x1p53},
      {"accumulate", integer, execution, "Run the network on each batch in this many parts, to save memory", 1},
      {"recompute", flag, execution, "Recompute each block's activations in the backward pass, to save memory"},
      {"max-steps", integer, launch, "Stop and save at this step; the schedule is unchanged", 1},
      {"save-steps", integer, execution, "Save every so many steps, and not by the clock"},
      {"save-epochs", integer, execution, "Save every so many epochs, and not by the clock"},
      {"save-minutes", real, execution, "Save at least this often (15), and at the end of an epoch"},
      {"keep", integer, execution, "Keep the newest so many checkpoints (20)", 1},
      {"keep-hours", real, execution, "And of the older ones, one in so many hours (2); 0 keeps none"},
      rank_timeout_setting(),
      {"no-score", flag, execution, "Skip the scores before, during and after training"},
      profile_setting(),
  };
  return joined({shared, method.settings, device_settings(), loader_settings()});
}

MemorySaving memory_saving_of(Settings& settings) {
  return {static_cast<int>(settings.integer("accumulate", 1)), settings.flag("recompute")};
}

Recipe fitted_recipe(const Trainable& method, Settings& settings, const Splits& data, Ranks ranks) {
  if (settings.given_as_flag("epochs") && !settings.given_as_flag("steps")) settings.forget("steps");
  Recipe recipe = method.resolve(settings, data, ranks);
  for (Stream& stream : recipe.streams) {
    for (ViewRecipe& view : stream.views) view = for_pixels_of(recipe.model, view);
  }
  if (settings.given("steps") && recipe.schedule.steps == 0) fit_into_steps(recipe, settings.integer("steps", 0));
  return recipe;
}

Recipe resolve_recipe(const Trainable& method, Settings& settings, Communicator& world) {
  return recipe_on_all_ranks(method, settings, open_training_data(method, settings, world), world);
}

Recipe recipe_of_launch(const Trainable& method, const StartingWeights& start, Settings& settings, Communicator& world,
                        Observer& observer) {
  const Splits data = open_training_data(method, settings, world);
  give_run_defaults(method, start, data, settings, world);
  Recipe recipe = recipe_on_all_ranks(method, settings, data, world);
  together(world, [&] { check_other_images(recipe, recipe.model, settings, observer); });
  return recipe;
}

void check_other_images(const Recipe& recipe, const ModelSpec& model, const Settings& settings, Observer& observer) {
  check_pixels(model, settings,
               {model.full_range ? recipe.data.train : nullptr, recipe.data.val,
                settings.given("labeled") ? recipe.labelled : nullptr},
               observer);
}

void tell_recipe(const Recipe& recipe, bool scored, Observer& observer) {
  tell_pixels(recipe.model, observer);
  for (const std::string& line : recipe.summary) observer.note(line);
  if (scored && !recipe.how_scored.empty()) observer.note("score   " + recipe.how_scored);
}

TrainingResult train(const Trainable& method, Settings& settings, Watchdog& world, Observer& observer) try {
  settings.real("rank-timeout", default_rank_timeout);  // For config.json.
  TrainingResult result = run_training(method, settings, world, observer);
  if (!result.checkpoint.empty()) {
    observer.note(fmt::format("step {} is saved in {}{}", result.step, result.checkpoint.string(),
                              result.signal != 0 ? "; the same command resumes" : ""));
  }
  return result;
} catch (const std::system_error& error) {
  const int code = error.code().value();
  if (code != ENOSPC && code != EDQUOT && code != EFBIG) throw;
  throw std::runtime_error(
      fmt::format("{}. Earlier checkpoints are whole. Make room, and the same command resumes.", error.what()));
}

}  // namespace tacit
