#include "methods/recorded_run.h"

#include <fmt/core.h>

#include <algorithm>

#include "dist/together.h"
#include "methods/registry.h"
#include "run/config_file.h"
#include "run/reading_settings.h"
#include "run/same_data.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

// suncet's configs give several stages one folder. Their checkpoints, TAG-WHICH.safetensors, then lie beside their
// run folders.
fs::path config_of(const fs::path& load) {
  if (fs::is_directory(load)) return load / "config.json";
  const std::string name = load.stem();
  for (const std::string& folder : {name, name.substr(0, name.rfind('-'))}) {
    fs::path config = load.parent_path() / folder / "config.json";
    if (std::error_code absent; fs::exists(config, absent)) return config;
  }
  return load.parent_path() / "config.json";
}

SettingTexts places_and_scoring_in(const fs::path& config, const Trainable& method) {
  std::optional<Settings> settings = settings_in_config(config, training_settings(method));
  if (!settings) return {};  // A checkpoint that was moved has no config, or lies beside a stranger's.
  SettingTexts texts;
  for (const auto& [name, value] : settings->resolved()) {
    const SettingSpec& spec = *std::ranges::find(settings->specs(), name, &SettingSpec::name);
    const bool is_place = spec.type == SettingSpec::Type::path && name != method.start_flag;
    if (is_place || std::ranges::count(reading_settings(), name) > 0 ||
        (spec.role == SettingSpec::Role::scoring && value != SettingValue(false)))
      texts[name] = to_text(value);
  }
  return texts;
}

}  // namespace

SettingTexts recorded_settings(const Trainable& method, const fs::path& load, const Checkpoint& run,
                               Communicator& world) {
  SettingTexts recorded;
  if (!run.method.empty() && world.ranks().rank == 0) recorded = places_and_scoring_in(config_of(load), method);
  broadcast(world, recorded);
  recorded.insert(run.settings.begin(), run.settings.end());
  return recorded;
}

RecordedRun::RecordedRun(Settings& settings, const Checkpoint& run, Communicator& world) : world_(world) {
  together(world, [&] { method_ = method_of(run); });
  recorded_ = recorded_settings(method_, settings.path("load"), run, world);
  settings.inherit(recorded_, "the run's", {"use-pred"});
}

const Recipe& RecordedRun::recipe(std::string_view remedy) {
  if (recipe_) return *recipe_;
  together(world_, [&] {
    if (!recorded_.contains("data")) {
      throw InputError(fmt::format("--load has no config.json of a run to say where its images are. {}", remedy));
    }
    try {
      Settings settings(training_settings(method_));
      settings.inherit(recorded_, "the run's");
      SingleProcess alone;
      recipe_ = resolve_recipe(method_, settings, alone);
    } catch (const InputError& error) {
      throw InputError(fmt::format("the images of the run in --load cannot be used ({}) {}", error.what(), remedy));
    }
    if (!can_score({recipe_->labelled})) {
      throw InputError(fmt::format("the run in --load was trained on images without classes. {}", remedy));
    }
  });
  require_same_images(world_, {recipe_->labelled, recipe_->data.val}, "the run's data");
  return *recipe_;
}

DatasetPtr RecordedRun::voters() {
  return recipe("Give --labeled a folder with a subfolder of images for each class.").labelled;
}

DatasetPtr RecordedRun::scored() {
  const Recipe& own = recipe("Name labelled images to score on with --data.");
  return has_labels(own.data.val) ? own.data.val : own.labelled;
}

}  // namespace tacit
