#include "train/run_defaults.h"

#include <fmt/core.h>

#include "dist/together.h"
#include "train/run_record.h"
#include "train/settings/config_file.h"
#include "train/trainer.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

// Empty if the folder holds no run of this method.
SettingTexts settings_of_run(const Method& method, const fs::path& folder) {
  const std::optional<Settings> config = settings_in_config(folder / "config.json", training_settings(method));
  if (config) return config->identity();
  Observer quiet;  // The training looks again, and says what there is to say.
  const std::optional<Checkpoint> found = newest_checkpoint(folder, quiet);
  return found && found->method == method.name ? found->settings : SettingTexts();
}

// A default folder is named after its settings. The first release had no --adapt, and a shard for each rank.
SettingTexts settings_of_first_release_run(const Method& method, const StartingWeights& start, const Splits& data,
                                           const Settings& settings, int ranks) {
  const bool sharded = settings.knows("shards");
  if (std::error_code absent; !fs::exists("runs", absent) || (!sharded && start.fingerprint.empty())) return {};
  for (const int shards : {ranks, 1}) {
    Settings then = settings;
    then.integer("seed", 0);  // The loop resolves it, and not every recipe.
    if (sharded) then.give("shards", std::to_string(shards));
    if (then.given("adapt") && !adapts_gently(then)) then.forget("adapt");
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

}  // namespace

void give_adaptation(const Checkpoint& start, const Splits& data, Settings& settings) {
  if (!settings.offers("adapt", "gentle")) return;
  const auto recorded = [&](const char* name) { return start.settings.contains(name) ? start.settings.at(name) : ""; };
  const bool same_images =
      data.train && start.data.find(fmt::format("{:016x}", data.train->fingerprint())) != std::string::npos;
  const bool learnt_there = start.init.empty() || recorded("adapt") == "full";  // A probe's trunk is still its start's.
  settings.give("adapt", same_images && learnt_there ? "full" : "gentle", "the default of --adapt");
  if (start.method != "paws" || !settings.knows("embedding-width") || !adapts_gently(settings)) return;
  for (const char* name : {"embedding-width", "pred-head"}) {  // Its heads are part of what it knows.
    if (!recorded(name).empty()) settings.give(name, recorded(name), fmt::format("the weights' {}", name));
  }
}

void give_run_defaults(const Method& method, const StartingWeights& start, const Splits& data, Settings& settings,
                       Communicator& world) {
  if (!settings.offers("adapt", "gentle")) return;
  SettingTexts begun;
  together(world, [&] {
    if (world.ranks().rank != 0 || settings.flag("fake")) return;
    begun = settings.given("logdir")
                ? settings_of_run(method, settings.path("logdir"))
                : settings_of_first_release_run(method, start, data, settings, world.ranks().count);
  });
  broadcast(world, begun);
  if (begun.empty() && !start.fingerprint.empty()) return give_adaptation(start.run, data, settings);
  if (begun.empty() && adapts_gently(settings)) {
    throw Shared<InputError>(fmt::format("{} is gentle, which needs --{}: the weights to start from.",
                                         settings.origin("adapt"), method.start_flag));
  }
  for (const std::string name :
       {"adapt", "shards", "classes-per-batch", "support-images", "embedding-width", "pred-head"}) {
    if (begun.contains(name)) settings.give(name, begun.at(name), "the run's --" + name);
  }
  // A run that records none is full.
  if (!begun.contains("adapt") && !adapts_gently(settings)) settings.forget("adapt");
}

}  // namespace tacit
