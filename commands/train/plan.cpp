#include "commands/train/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "dist/together.h"
#include "methods/common/adaptation.h"
#include "methods/planning.h"
#include "run/config_file.h"
#include "run/run_folder.h"
#include "train/run_defaults.h"
#include "train/step_time.h"
#include "train/trainer.h"
#include "weights/pixel_choice.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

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
  // Until its first checkpoint, a run still needs the weights that were chosen for it.
  if (earlier->given(method.start_flag) && saved_steps(run).empty()) {
    choices[method.start_flag] = earlier->path(method.start_flag);
  }
  return choices;
}

// What is chosen for any method.
class Planner : public Planning {
 public:
  Planner(TrainingPlan& plan, const Session& session, const Budget& budget)
      : Planning(plan.settings, *plan.data.train, budget), plan_(plan), session_(session) {}

  void choose_all() {
    const bool pretrained = settings.given(plan_.method.start_flag);
    const ModelSpec start = pretrained ? take_model_from_start() : ModelSpec();
    together(session_.world, [&] { give_pixel_settings(settings, images, pretrained ? &start : nullptr); });
    const bool batch_given = settings.given("batch");
    if (plan_.method.plan) together(session_.world, [&] { plan_.method.plan(*this); });
    // A CPU gains nothing by more, and the budget would come to few steps.
    if (adapts_gently(settings) && !budget.gpu && gentle_batch(&images, 256) > 32) choose("batch", int64_t{32});
    const auto [recipe, step_seconds] = time_steps(batch_given);
    if (!settings.given("steps") && !settings.given("epochs")) choose_steps(recipe, step_seconds);
    if (!settings.given("epochs")) fit_epochs_to_steps(recipe);
    if (images.size() < 1000 && !pretrained) {
      say("advice", "so few images teach little from scratch; pretrained weights would do better");
    }
    if (settings.given("data")) weigh_passes(recipe, step_seconds);  // A rung is neither scored nor embedded here.
  }

 private:
  ModelSpec take_model_from_start() {
    const Checkpoint start =
        load_starting_weights(settings, plan_.method.start_flag, session_.world, session_.observer).run;
    give_adaptation(plan_.method, start, plan_.data, settings);
    settings.inherit(start.model.settings(), "the weights'", {"image-size"});
    return start.model;
  }

  // Halves a batch of its own choice until the device has room.
  std::pair<Recipe, double> time_steps(bool batch_given) {
    for (const Ranks ranks = session_.world.ranks();;) {
      Recipe recipe{};
      together(session_.world, [&] {
        Settings attempt = settings;
        recipe = fitted_recipe(plan_.method, attempt, plan_.data, ranks);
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
    if (const auto& scales = recipe.view_scales; !scales.empty()) {
      step_pixels *= std::inner_product(scales.begin(), scales.end(), scales.begin(), 0.) / recipe.phases();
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

}  // namespace

TrainingPlan plan_training(Method method, Settings settings, Splits data, double seconds, Communicator& world,
                           Observer& observer) {
  TrainingPlan plan{std::move(method), std::move(settings), std::move(data)};
  SettingTexts earlier;
  together(world, [&] {
    if (world.ranks().rank == 0) earlier = earlier_choices(plan.settings.path("logdir"), plan.method);
  });
  broadcast(world, earlier);
  if (!earlier.empty()) {
    plan.settings.inherit(earlier, "the run's");
    plan.reasons = {"plan    as the run's first launch recorded it; another --minutes needs another --logdir"};
    return plan;
  }
  find_hub_start(plan.settings, plan.method.start_flag, world, observer);
  Observer silence;  // The training will say it all again.
  Settings of_session = plan.settings;
  Session session(of_session, world, silence);
  session.saving = memory_saving_of(of_session);
  Planner planner(plan, session, budget_for(seconds, of_session, session));
  planner.choose_all();
  plan.reasons = planner.reasons();
  return plan;
}

}  // namespace tacit
