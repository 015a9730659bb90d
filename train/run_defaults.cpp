#include "train/run_defaults.h"

#include <fmt/core.h>

#include "dist/together.h"
#include "run/config_file.h"
#include "run/migrations.h"
#include "train/run_record.h"
#include "train/trainer.h"
#include "weights/model.h"
#include "weights/pixel_choice.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

// Of a run that an earlier release began with the same command, in a folder that today's defaults would not name.
SettingTexts settings_of_default_run(const Trainable& method, const StartingWeights& start, const Splits& data,
                                     const Settings& settings, int ranks, bool deep) {
  if (std::error_code absent; !fs::exists("runs", absent)) return {};
  for (Settings& then : first_format::as_resolved(settings, ranks, deep || !start.fingerprint.empty())) {
    first_format::forget_preprocessing_of(start.run.model, then);
    then.integer("seed", 0);  // The loop resolves it, and not every recipe.
    try {
      const Recipe recipe = fitted_recipe(method, then, data, {});
      SettingTexts found = settings_of_run(method, default_run_folder(method, recipe, then, start.fingerprint));
      if (!found.empty()) return found;
    } catch (const InputError&) {
      continue;  // No run can have had these settings.
    }
  }
  return {};
}

// A run that began with none of these settings reads pictures, in the full range of their files.
void give_pixel_defaults(const StartingWeights& start, const Dataset& images, const SettingTexts& begun,
                         Settings& settings) {
  if (!begun.empty() && !begun.contains("bands") && !begun.contains("pixel-range")) {
    return first_format::keep_full_range(images.band_census().any_deep, settings);
  }
  settings.inherit(begun, "the run's", {"bands", "pixel-range", "pixel-statistics"});
  give_pixel_settings(settings, images, start.model());
}

}  // namespace

SettingTexts settings_of_run(const Trainable& method, const fs::path& folder) {
  const std::optional<Settings> config = settings_in_config(folder / "config.json", training_settings(method));
  if (config) return config->identity();
  Observer quiet;  // The training looks again, and says what there is to say.
  const std::optional<Checkpoint> found = newest_checkpoint(folder, quiet);
  return found && found->method == method.name ? found->settings : SettingTexts();
}

void give_adaptation(const Trainable& method, const Checkpoint& start, const Splits& data, Settings& settings) {
  if (!settings.offers("adapt", "gentle")) return;
  const auto recorded = [&](const char* name) { return start.settings.contains(name) ? start.settings.at(name) : ""; };
  const bool same_images =
      data.train && start.data.find(fmt::format("{:016x}", data.train->fingerprint())) != std::string::npos;
  const bool learnt_there = start.init.empty() || recorded("adapt") == "full";  // A probe's trunk is still its start's.
  settings.give("adapt", same_images && learnt_there ? "full" : "gentle", "the default of --adapt");
  if (method.start_from) method.start_from(start, settings);
}

void give_run_defaults(const Trainable& method, const StartingWeights& start, const Splits& data, Settings& settings,
                       Communicator& world) {
  const bool adapts = settings.offers("adapt", "gentle");
  SettingTexts begun;
  DatasetPtr images = data.train;
  together(world, [&] {
    if (method.own_images) images = method.own_images(settings);
    if (world.ranks().rank != 0 || settings.flag("fake")) return;
    begun = settings.given("logdir") ? settings_of_run(method, settings.path("logdir"))
                                     : settings_of_default_run(method, start, data, settings, world.ranks().count,
                                                               images && images->band_census().any_deep);
  });
  broadcast(world, begun);
  if (!begun.empty() && !begun.contains("resize-options"))
    first_format::forget_preprocessing_of(start.run.model, settings);
  together(world, [&] {
    if (images) give_pixel_defaults(start, *images, begun, settings);
    if (settings.flag("fake") && start.model() != nullptr)
      settings.inherit(start.model()->settings(), "the weights'", {"bands"});
  });
  if (!adapts) return;
  if (begun.empty() && !start.fingerprint.empty()) return give_adaptation(method, start.run, data, settings);
  if (begun.empty() && adapts_gently(settings)) {
    throw Shared<InputError>(fmt::format("{} is gentle, which needs --{}: the weights to start from.",
                                         settings.origin("adapt"), method.start_flag));
  }
  std::vector<std::string> kept = method.kept;
  kept.emplace_back("adapt");
  settings.inherit(begun, "the run's", kept);
  // A run from scratch records none, and is full.
  if (!begun.contains("adapt") && !adapts_gently(settings)) settings.forget("adapt");
}

}  // namespace tacit
