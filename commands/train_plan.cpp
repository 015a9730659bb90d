#include "commands/train_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "dist/together.h"
#include "methods/common/adaptation.h"
#include "methods/planning.h"
#include "methods/registry.h"
#include "run/config_file.h"
#include "run/same_data.h"
#include "train/run_defaults.h"
#include "train/step_time.h"
#include "train/trainer.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

constexpr double default_minutes = 10;
constexpr int64_t most_gentle_epochs = 60;

// What an earlier launch chose, from the folder's config.json. Empty if it has none.
SettingTexts earlier_choices(const fs::path& run, const Method& method) {
  if (std::error_code absent; !fs::exists(run / "config.json", absent)) return {};
  std::optional<Settings> earlier = settings_in_config(run / "config.json", training_settings(method));
  if (!earlier) {
    throw InputError(
        fmt::format("--logdir {} holds a config.json that is not of a {} run. Repeat that run's command, with or "
                    "without --labeled, or choose another folder.",
                    run.string(), method.name));
  }
  SettingTexts choices = earlier->identity();
  if (earlier->flag("no-score")) choices["no-score"] = "true";
  return choices;
}

// What is chosen for any method.
class Planner : public Planning {
 public:
  Planner(TrainingPlan& plan, const Session& session, const Budget& budget)
      : Planning(plan.settings, *plan.data.train, budget), plan_(plan), session_(session) {}

  void choose_all() {
    if (settings.given("init")) take_model_from_init();
    const bool batch_given = settings.given("batch");
    together(session_.world, [&] { plan_.method.plan(*this); });
    // A CPU gains nothing by more, and the budget would come to few steps.
    if (adapts_gently(settings) && !budget.gpu && gentle_batch(&images, 256) > 32) choose("batch", int64_t{32});
    const auto [recipe, step_seconds] = time_steps(batch_given);
    if (!settings.given("steps") && !settings.given("epochs")) choose_steps(recipe, step_seconds);
    if (!settings.given("epochs")) fit_epochs_to_steps(recipe);
    if (images.size() < 1000 && !settings.given("init")) {
      say("advice", "so few images teach little from scratch; --init starts from pretrained weights");
    }
    weigh_passes(recipe, step_seconds);
  }

 private:
  void take_model_from_init() {
    const Checkpoint start = load_starting_weights(settings, "init", session_.world, session_.observer).run;
    give_adaptation(plan_.method, start, plan_.data, settings);
    settings.inherit(start.model.settings(), "the weights'", {"image-size"});
  }

  // Halves a batch of its own choice until the device has room.
  std::pair<Recipe, double> time_steps(bool batch_given) {
    for (const Ranks ranks = session_.world.ranks();;) {
      Recipe recipe{};
      together(session_.world, [&] {
        Settings attempt = settings;
        recipe = plan_.method.resolve(attempt, plan_.data, ranks);
      });
      try {
        return {recipe, seconds_per_step(session_, recipe, std::clamp(budget.seconds / 100, 0.1, 3.))};
      } catch (const OutOfMemory&) {
        if (batch_given || recipe.batch() % (4 * ranks.count) != 0) throw;
        settings.forget("batch");
        choose("batch", recipe.batch() / 2);
        say("batch", fmt::format("halved to {}, as the device has too little memory", recipe.batch() / 2));
      }
    }
  }

  void choose_steps(const Recipe& recipe, double step_seconds) {
    const int64_t per_epoch = recipe.schedule.steps_per_epoch;
    const int64_t most = (adapts_gently(settings) ? most_gentle_epochs : Planning::most_epochs) * per_epoch;
    const auto steps =
        static_cast<int64_t>(std::clamp(budget.seconds / step_seconds, 1., std::min<double>(most, INT32_MAX)));
    choose("steps", steps);
    say("length", fmt::format("{} steps of {:.2g} s, or {:.3g} epochs, {} {}", steps, step_seconds,
                              static_cast<double>(steps) / static_cast<double>(per_epoch),
                              steps == most ? "which is plenty, and needs less than" : "to fill",
                              duration_in_words(budget.seconds)));
  }

  void fit_epochs_to_steps(const Recipe& recipe) {
    const int64_t steps = settings.integer("steps", 0), epochs = ceil_div(steps, recipe.schedule.steps_per_epoch);
    choose("epochs", epochs);
    if (plan_.method.fit_plan) plan_.method.fit_plan(*this, steps, epochs);
  }

  // Embedding is a forward pass over all the data, and scoring two more. A step does about two for each of its views.
  void weigh_passes(const Recipe& recipe, double step_seconds) {
    double step_pixels = 0;
    for (const Stream& stream : recipe.streams) {
      for (const ViewRecipe& view : stream.views) step_pixels += static_cast<double>(stream.batch * view.size.pixels());
    }
    const int64_t count = images.size() + (plan_.data.val ? plan_.data.val->size() : 0);
    const double pass =
        step_seconds * static_cast<double>(count * recipe.model.image_size.pixels()) / (2 * step_pixels);
    const double training =
        step_seconds *
        static_cast<double>(settings.integer("steps", settings.integer("epochs", 1) * recipe.schedule.steps_per_epoch));
    if (!images.classes().empty() && !settings.given("no-score") && 2 * pass > std::max(training / 2, 20.)) {
      choose("no-score", true);
      say("scores", fmt::format("left out, as they would add about {}; `tacit eval` gives them later",
                                duration_in_words(2 * pass)));
    }
    if (pass < std::max(training / 10, 5.)) return;
    say("embeddings", fmt::format("about {} more for all {} images. They come last, after the model and the report",
                                  duration_in_words(pass), count));
  }

  TrainingPlan& plan_;
  const Session& session_;
};

void require_sense(const Settings& flags) {
  if (!flags.given("data")) throw InputError("train needs a folder of images, as in `tacit train photos/`.");
  for (const char* length : {"epochs", "steps"}) {
    if (!flags.given("minutes") || !flags.given(length)) continue;
    throw InputError(fmt::format("--minutes and --{} both set the length of the run. Give one.", length));
  }
  if (flags.given("labeled") && flags.given("queue")) {
    throw InputError("--queue is MoCo's, and with --labeled the method is PAWS. Leave one out.");
  }
}

}  // namespace

SettingSpecs automatic_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  SettingSpecs specs{
      {.name = "data", .type = path, .role = execution, .help = "Anything that --data accepts", .positional = true},
      {"labeled", path, execution, "Some labelled images, in a folder for each class: trains PAWS, and not MoCo"},
      {"minutes", real, result, "How long to train (10); the first launch turns it into --steps", 1e-3, 1e6},
      {"queue", integer, result, "MoCo's keys kept as negatives", 1},
  };
  std::ranges::copy(adaptation_settings(), std::back_inserter(specs));
  for (const SettingSpec& spec : training_settings({.settings = model_settings()})) {
    if (spec.name != "data" && spec.name != "fake") specs.push_back(spec);
  }
  return specs;
}

TrainingPlan plan_training(Settings& flags, Communicator& world, Observer& observer) {
  const Method method = listed_method(flags.given("labeled") ? "paws" : "moco");
  TrainingPlan plan{method, Settings(training_settings(method))};
  SettingTexts earlier;
  plan.data = open_on_all_ranks(world, "the data", [&] {
    require_sense(flags);
    flags.pass_to(plan.settings);
    return open_data(flags);
  });
  together(world, [&] {
    if (plan.data.train->size() < 2)
      throw InputError("the data is one image, and training needs at least two. Add more.");
    plan.settings.give("logdir", folder_of_flags("train", flags, *plan.data.train, {"labeled", "init"}), "--logdir");
    if (world.ranks().rank == 0) earlier = earlier_choices(plan.settings.path("logdir"), method);
  });
  broadcast(world, earlier);
  if (earlier.empty()) {
    find_hub_start(plan.settings, "init", world, observer);
    Observer silence;  // The training will say it all again.
    Session session(flags, world, silence);
    session.saving = {static_cast<int>(flags.integer("accumulate", 1)), flags.flag("recompute")};
    Planner planner(plan, session, budget_for(60 * flags.real("minutes", default_minutes), flags, session));
    planner.choose_all();
    plan.reasons = planner.reasons();
  } else {
    plan.settings.inherit(earlier, "the run's");
    plan.reasons = {"plan    as the run's first launch recorded it; another --minutes needs another --logdir"};
  }
  return plan;
}

}  // namespace tacit
