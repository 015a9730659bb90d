#include "methods/inherit.h"

#include "dist/together.h"
#include "methods/recorded_run.h"
#include "methods/registry.h"
#include "methods/unlisted.h"
#include "run/reading_settings.h"
#include "run/run_folder.h"
#include "weights/start.h"

namespace tacit {
bool adopt_logdir(const Trainable& method, Settings& settings, Communicator& world) {
  Checkpoint run;
  together(world, [&] {
    if (world.ranks().rank != 0 || !settings.given("logdir") || settings.flag("fake")) return;
    Observer quiet;
    const std::optional<Checkpoint> found = newest_checkpoint(settings.path("logdir"), quiet);
    if (found && found->method == method.name && !found->init.empty()) run.settings = found->settings;
  });
  broadcast(world, run.settings);
  if (run.settings.empty()) return false;
  run.method = method.name;
  const SettingTexts recorded = recorded_settings(method, settings.path("logdir"), run, world);
  together(world, [&] { settings.inherit(recorded, "the run's"); });
  return true;
}

Checkpoint adopt_load(Settings& settings, Communicator& world, Observer& observer) {
  const std::optional<HubStart> from_hub = find_hub_start(settings, "load", world, observer);
  const std::filesystem::path load = from_hub ? from_hub->snapshot.folder : settings.path("load");
  Observer quiet;  // The training reads --load again, and says what there is to say.
  Checkpoint weights = load_weights_on_all_ranks(load, "--load", world, quiet);
  // Any run's trunk serves.
  const Method method = method_of_runs_named(weights.method).value_or(unlisted_method(weights));
  const SettingTexts recorded = recorded_settings(method, load, weights, world);
  const bool takes_images = !settings.given("data") && !settings.flag("fake");
  if (takes_images && recorded.contains("labels-per-class") && recorded.contains("seed") && settings.given("seed") &&
      std::to_string(settings.integer("seed", 0)) != recorded.at("seed")) {
    throw Shared<InputError>(
        "--seed would draw other labelled images than the loaded run's. Leave it out, or give --data.");
  }
  together(world, [&] {
    give_model_of(weights.model, settings);
    settings.inherit(weights.model.settings(), "the loaded run's", {"image-size", "framing"});
    if (!takes_images) return;
    settings.inherit(recorded, "the loaded run's", {"data", "val", "labeled", "subset", "labels-per-class", "seed"});
    settings.inherit(recorded, "the loaded run's", reading_settings());
  });
  return weights;
}

}  // namespace tacit
