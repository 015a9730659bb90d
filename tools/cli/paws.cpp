// tacit paws: from flags alone, or from a suncet config.
#include "train/recipes/paws.h"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "data/sources/text.h"
#include "dist/together.h"
#include "tools/cli/scoring.h"
#include "tools/cli/training.h"
#include "train/recipes/finetune.h"
#include "train/recipes/inherit.h"
#include "train/recipes/suncet_files.h"
#include "train/settings/config_file.h"
#include "train/storage/run_folder.h"

namespace tacit::cli {
namespace {

namespace fs = std::filesystem;

// ---- --devices ----

std::vector<std::string> listed_devices(Settings& settings) {
  std::vector<std::string> devices;
  std::istringstream list(settings.text("devices"));
  for (std::string device; std::getline(list, device, ',');) devices.push_back(device);
  return devices;
}

void give_ranks(Settings& settings) {
  if (!settings.given("devices")) return;
  const std::vector<std::string> devices = listed_devices(settings);
  for (const std::string& device : devices) {
    if (device == "cpu" || (device.starts_with("cuda:") && sources::is_digits(device.substr(5)))) continue;
    throw InputError(
        fmt::format("--devices has \"{}\". List one for each rank, as in cuda:0 cuda:1, or cpu cpu.", device));
  }
  settings.give("ranks", std::to_string(devices.size()), "--devices");
  if (settings.integer("ranks", 0) != std::ssize(devices)) {
    throw InputError("--devices and --ranks ask for different numbers of ranks. Give one of them.");
  }
}

// A suncet command line also runs where there is no GPU.
void give_device(Settings& settings, Ranks ranks) {
  if (!settings.given("devices")) return;
  const std::string device = listed_devices(settings).at(ranks.rank);
  if (device == "cpu" || wants_gpu(settings)) settings.give("device", device, "--devices");
}

// ---- Where a stage starts from ----

// A suncet config gives sizes for each GPU. What the first launch derived from its number of ranks stays, on any other
// number.
void keep_recorded(std::initializer_list<const char*> names, const Method& method, Settings& settings,
                   Communicator& world) {
  SettingTexts recorded;
  if (world.ranks().rank == 0 && settings.given("logdir")) {
    // A new run has none, and the training refuses a stranger's folder.
    const auto earlier = settings_in_config(settings.path("logdir") / "config.json", training_settings(method));
    if (earlier) recorded = earlier->identity();
  }
  broadcast(world, recorded);
  for (const std::string name : names) {
    if (recorded.contains(name)) settings.give(name, recorded.at(name), "the run's --" + name);
  }
}

void prepare_neighbour_fine_tuning(Settings& settings, Communicator& world) {
  if (settings.given("init")) settings.give("load", settings.path("init"), settings.origin("init"));
  if (!settings.given("load")) {
    if (adopt_logdir("paws", settings, world)) return;
    throw Shared<InputError>("--sel snn_fine_tune needs --load: the PAWS run to start from.");
  }
  settings.give("init", settings.path("load"), settings.origin("load"));
  const Checkpoint start = adopt_load(settings, world);
  together(world, [&] {
    const std::string path = settings.path("load");
    const auto bias = start.tensors.find("encoder.fc.fc3.bias");
    if (bias == start.tensors.end() && start.method != "paws") {
      throw InputError(fmt::format("{} has no PAWS projection head to fine-tune. `tacit finetune` needs none.", path));
    }
    const int64_t width = bias == start.tensors.end() ? 0 : bias->second.count();
    const bool has_prediction_head = start.tensors.contains("encoder.pred.fc2.bias");
    settings.give("embedding-width", std::to_string(width), path);
    settings.give("pred-head", has_prediction_head ? "true" : "false", path);
    for (const std::string name : {"augment", "no-flip", "parity"}) {
      if (start.settings.contains(name)) settings.give(name, start.settings.at(name), path);
    }
    if (settings.integer("embedding-width", 0) != width) {
      throw InputError(fmt::format("{} must be {}, as it is in {}.", settings.origin("embedding-width"), width, path));
    }
    if (settings.flag("pred-head") && !has_prediction_head) {
      throw InputError(fmt::format("{} asks for a prediction head, and {} has none. Turn it off.",
                                   settings.origin("pred-head"), path));
    }
  });
}

// Copies a named checkpoint into a run folder that has none, so that the run goes on from there. If the run is then
// refused, the copy goes away again.
class PlantedCheckpoint {
 public:
  PlantedCheckpoint(const fs::path& file, fs::path folder) : folder_(std::move(folder)) {
    try {
      fs::create_directories(folder_);
      replace_with_link(file, latest_checkpoint_in(folder_));
    } catch (const std::system_error& error) {
      throw InputError(
          fmt::format("{} cannot be written: {}. Choose another folder.", folder_.string(), error.code().message()));
    }
  }
  PlantedCheckpoint(const PlantedCheckpoint&) = delete;
  PlantedCheckpoint& operator=(const PlantedCheckpoint&) = delete;

  ~PlantedCheckpoint() {
    if (std::error_code error; !fs::exists(folder_ / "config.json", error))
      fs::remove(latest_checkpoint_in(folder_), error);
  }

 private:
  fs::path folder_;
};

// Gives --logdir and the weights to start from. Only rank 0 looks at the folder.
void locate(const SuncetConfig& config, Settings& settings, Communicator& world, Console& console,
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
      for (const auto& [name, value] : load_checkpoint(start, start.string(), console).settings) {
        if (name == "shards") found[name] = value;
      }
      planted.emplace(start, folder);
    } else {
      console.note(fmt::format("{} gives its weights; the optimiser and the epochs start anew", start.string()));
      found["init"] = start;
    }
  });
  broadcast(world, found);
  for (const auto& [name, value] : found)
    settings.give(name, value, name == "shards" ? "the run's --shards" : "--" + name);
}

// ---- The stages ----

int train_with_supports(const std::string& stage, Settings& settings, Communicator& world) {
  Method method = paws_method();
  std::optional<PlantedCheckpoint> planted;
  SuncetConfig config;
  if (settings.given("fname")) {
    Console console(world.ranks());
    together(world, [&] { config = read_suncet_config(settings.path("fname"), stage, settings); });
    locate(config, settings, world, console, planted);
    method = with_suncet_files(method, config);
    keep_recorded({"shards"}, method, settings, world);
    settings.give("shards", std::to_string(world.ranks().count), "the default of --shards");
    settings.give("adapt", "full", "a suncet config");
  }
  if (config.unlabelled_per_shard > 0) {
    const int64_t batch = config.unlabelled_per_shard * settings.integer("shards", world.ranks().count);
    together(world, [&] {
      settings.give("batch", std::to_string(batch), "criterion.unsupervised_batch_size times the shards");
    });
  }
  if (stage == "snn_fine_tune") {
    prepare_neighbour_fine_tuning(settings, world);
  } else if (settings.given("load")) {
    throw Shared<InputError>(
        "--load is for the fine-tunings, which --sel picks. To pre-train from weights, use --init.");
  }
  return run_training(method, settings, world);
}

int score_classifier(const SuncetConfig& config, const Settings& settings, Communicator& world) {
  const Command eval = eval_command();
  Settings passed(eval.settings);
  settings.pass_to(passed);
  passed.give("load", result_of(config));
  return eval.run(passed, world);
}

int train_classifier(Settings& own, Communicator& world) {
  Settings settings(finetune_command().settings);
  SuncetConfig config;
  together(world, [&] {
    for (const std::string& name : own.pass_to(settings)) {
      if (name == "sel" || name == "fname" || name == "devices" || (name == "shards" && own.given("fname"))) continue;
      throw InputError(fmt::format("{} has no effect on --sel fine_tune. Leave it out.", own.origin(name)));
    }
    if (own.given("fname")) {
      config = read_suncet_config(own.path("fname"), "fine_tune", settings);
    } else if (!settings.given("load")) {
      throw InputError("--sel fine_tune needs --load: the PAWS run to start from.");
    }
  });
  if (!config.training) return score_classifier(config, settings, world);

  Method method = finetune_method();
  if (own.given("fname")) {
    Console console(world.ranks());
    std::optional<PlantedCheckpoint> none;
    locate(config, settings, world, console, none);
    keep_recorded({"batch", "bn-groups"}, method, settings, world);
    settings.give("adapt", "full", "a suncet config");
    method = suncet_classifier_method(config, own.integer("shards", world.ranks().count));
  }
  prepare_finetune(settings, world);
  return run_training(method, settings, world);
}

int run_paws(Settings& settings, Communicator& world) {
  give_device(settings, world.ranks());
  const std::string stage = settings.text("sel", "paws_train");
  return stage == "fine_tune" ? train_classifier(settings, world) : train_with_supports(stage, settings, world);
}

}  // namespace

Command paws_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  const SettingSpecs own{
      {"fname", path, launch, "A suncet config file; flags override it"},
      {.name = "devices",
       .type = text,
       .role = launch,
       .help = "Start a rank on each, as in cuda:0 cuda:1",
       .several = true},
      {"load", path, launch, "With a fine-tuning: the run or checkpoint to start from, whose images are the default"}};
  return {"paws",
          "Learn a classifier from a few labelled images and many unlabelled ones",
          "  tacit paws --data photos/ --labeled sorted/\n"
          "  tacit paws --data cifar-10-batches-bin --labels-per-class 400 --logdir runs/paws\n"
          "  tacit paws --sel snn_fine_tune --load runs/paws\n"
          "  tacit paws --fname examples/paws/cifar10_train.yaml --devices cuda:0",
          joined({own, training_command_settings(paws_method())}),
          run_paws,
          give_ranks};
}

}  // namespace tacit::cli
