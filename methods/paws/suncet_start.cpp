#include "methods/paws/suncet_start.h"

#include <fmt/core.h>

#include "dist/together.h"
#include "methods/paws/suncet_files.h"
#include "run/config_file.h"
#include "run/run_folder.h"

namespace tacit {

namespace {

namespace fs = std::filesystem;

}  // namespace

PlantedCheckpoint::PlantedCheckpoint(const fs::path& file, fs::path folder) : folder_(std::move(folder)) {
  try {
    fs::create_directories(folder_);
    replace_with_link(file, latest_checkpoint_in(folder_));
  } catch (const std::system_error& error) {
    throw InputError(
        fmt::format("{} cannot be written: {}. Choose another folder.", folder_.string(), error.code().message()));
  }
}

PlantedCheckpoint::~PlantedCheckpoint() {
  if (std::error_code error; !fs::exists(folder_ / "config.json", error))
    fs::remove(latest_checkpoint_in(folder_), error);
}

void locate(const SuncetConfig& config, Settings& settings, Communicator& world, Observer& observer,
            std::optional<PlantedCheckpoint>& planted) {
  SettingTexts found;
  together(world, [&] {
    if (world.ranks().rank != 0) return;
    const fs::path folder = run_folder_of(config);
    found["logdir"] = folder;
    if (config.stage.ends_with("fine_tune")) {
      if (!config.start_file.empty()) found["load"] = find_start_file(config);
      return;
    }
    std::error_code absent;
    if (settings.flag("fake") || fs::exists(latest_checkpoint_in(folder), absent) || !saved_steps(folder).empty())
      return;
    const fs::path start = config.start_file.empty() ? result_of(config) : find_start_file(config);
    if (!fs::exists(start, absent)) return;
    if (start.extension() == ".safetensors") {
      for (const auto& [name, value] : load_checkpoint(start, start.string(), observer).settings) {
        if (name == "shards") found[name] = value;
      }
      planted.emplace(start, folder);
    } else {
      observer.note(fmt::format("{} gives its weights; the optimiser and the epochs start anew", start.string()));
      found["init"] = start;
    }
  });
  broadcast(world, found);
  for (const auto& [name, value] : found)
    settings.give(name, value, name == "shards" ? "the run's --shards" : "--" + name);
}

void keep_recorded(const std::vector<std::string>& names, const Trainable& method, Settings& settings,
                   Communicator& world) {
  SettingTexts recorded;
  if (world.ranks().rank == 0 && settings.given("logdir")) {
    // A new run has none, and the training refuses a stranger's folder.
    const auto earlier = settings_in_config(settings.path("logdir") / "config.json", training_settings(method));
    if (earlier) recorded = earlier->identity();
  }
  broadcast(world, recorded);
  settings.inherit(recorded, "the run's", names);
}

}  // namespace tacit
