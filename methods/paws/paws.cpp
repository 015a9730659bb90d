// PAWS as a method: its stages, from flags alone or from a suncet config.
#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "dist/together.h"
#include "io/text.h"
#include "methods/evaluation.h"
#include "methods/inherit.h"
#include "methods/paws/recipe.h"
#include "methods/paws/suncet_files.h"
#include "methods/paws/suncet_start.h"
#include "methods/planning.h"
#include "methods/supervised/finetune.h"

namespace tacit {
namespace {

// ---- --devices ----

std::vector<std::string> listed_devices(Settings& settings) {
  std::vector<std::string> devices;
  std::istringstream list(settings.text("devices"));
  for (std::string device; std::getline(list, device, ',');) devices.push_back(device);
  return devices;
}

int64_t ranks_for_devices(Settings& settings) {
  if (!settings.given("devices")) return 0;
  const std::vector<std::string> devices = listed_devices(settings);
  for (const std::string& device : devices) {
    if (device == "cpu" || (device.starts_with("cuda:") && sources::is_digits(device.substr(5)))) continue;
    throw InputError(
        fmt::format("--devices has \"{}\". List one for each rank, as in cuda:0 cuda:1, or cpu cpu.", device));
  }
  return std::ssize(devices);
}

// A suncet command line also runs where there is no GPU.
void give_device(Settings& settings, Ranks ranks) {
  if (!settings.given("devices")) return;
  if (const int64_t wanted = ranks_for_devices(settings); wanted != ranks.count) {
    throw Shared<InputError>(
        fmt::format("--devices lists {} ranks, and there are {}. List one for each.", wanted, ranks.count));
  }
  const std::string device = listed_devices(settings).at(ranks.rank);
  if (device == "cpu" || wants_gpu(settings)) settings.give("device", device, "--devices");
}

// ---- The stages ----

void prepare_neighbour_fine_tuning(const Method& paws, Settings& settings, Communicator& world, Observer& observer) {
  if (settings.given("init")) settings.give("load", settings.path("init"), settings.origin("init"));
  if (!settings.given("load")) {
    if (adopt_logdir(paws, settings, world)) return;
    throw Shared<InputError>("--sel snn_fine_tune needs --load: the PAWS run to start from.");
  }
  settings.give("init", settings.path("load"), settings.origin("load"));
  const Checkpoint start = adopt_load(settings, world, observer);
  together(world, [&] {
    const std::string path = settings.path("load");
    const Head& head = start.model.head;
    if ((head.empty() || head.layers.back().name != "fc.fc3") && start.method != paws.name) {
      throw InputError(fmt::format("{} has no PAWS projection head to fine-tune. `tacit finetune` needs none.", path));
    }
    const int64_t width = head.empty() ? 0 : head.layers.back().width;
    const bool has_prediction_head = !start.model.predictor.empty();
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

TrainingResult train_with_supports(Method method, const std::string& stage, Settings& settings, Watchdog& world,
                                   Observer& observer) {
  std::optional<PlantedCheckpoint> planted;
  SuncetConfig config;
  if (settings.given("fname")) {
    together(world, [&] { config = read_suncet_config(settings.path("fname"), stage, settings); });
    locate(config, settings, world, observer, planted);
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
    prepare_neighbour_fine_tuning(method, settings, world, observer);
  } else if (settings.given("load")) {
    throw Shared<InputError>(
        "--load is for the fine-tunings, which --sel picks. To pre-train from weights, use --init.");
  }
  return train_or_resume(method, settings, world, observer);
}

TrainingResult score_classifier(const SuncetConfig& config, const Settings& settings, Watchdog& world,
                                Observer& observer) {
  Settings passed(joined({evaluation_settings(), device_settings(), loader_settings()}));
  settings.pass_to(passed);
  passed.give_flag("load", result_of(config));
  const EvaluationResult evaluation = evaluate_once(Session(passed, world, observer), passed);
  return {.step = evaluation.step,
          .checkpoint = result_of(config),
          .scores = evaluation.sets.front().scores,
          .evaluation = evaluation};
}

TrainingResult train_classifier(Settings& own, Watchdog& world, Observer& observer) {
  Method method = finetune_method();
  Settings settings(command_settings(method));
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
  if (!config.training) return score_classifier(config, settings, world, observer);

  if (own.given("fname")) {
    std::optional<PlantedCheckpoint> none;
    locate(config, settings, world, observer, none);
    keep_recorded({"batch", "bn-groups"}, method, settings, world);
    settings.give("adapt", "full", "a suncet config");
    method = suncet_classifier_method(config, own.integer("shards", world.ranks().count));
  }
  return method.run(method, settings, world, observer);
}

TrainingResult run_paws(const Method& method, Settings& settings, Watchdog& world, Observer& observer) {
  give_device(settings, world.ranks());
  const std::string stage = settings.text("sel", "paws_train");
  if (stage == "fine_tune") return train_classifier(settings, world, observer);
  return train_with_supports(method, stage, settings, world, observer);
}

// ---- Under `tacit train` ----

void plan_paws(Planning& plan) {
  plan.say("method", "PAWS, as --labeled names the classes of some images");
  plan.say("sizes", fmt::format("PAWS's own for {}, where no flag gives them", plan.budget.gpu ? "a GPU" : "a CPU"));
}

// The same share of the run as the warm-up has by default.
void fit_warmup(Planning& plan, int64_t steps, int64_t epochs) {
  const double share = std::clamp(100. / static_cast<double>(steps), 1. / 60, 0.25);
  plan.choose("warmup-epochs", share * static_cast<double>(epochs));
}

}  // namespace

Method paws_method() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  Method method{paws_training()};
  method.summary = "Learn a classifier from a few labelled images and many unlabelled ones";
  method.examples =
      "  tacit paws --data photos/ --labeled sorted/\n"
      "  tacit paws --data cifar-10-batches-bin --labels-per-class 400 --logdir runs/paws\n"
      "  tacit paws --sel snn_fine_tune --load runs/paws\n"
      "  tacit paws --fname examples/paws/cifar10_train.yaml --devices cuda:0";
  method.launch_settings = {
      {"fname", path, launch, "A suncet config file; flags override it"},
      {.name = "devices",
       .type = text,
       .role = launch,
       .help = "Start a rank on each, as in cuda:0 cuda:1",
       .several = true},
      {"load", path, launch, "With a fine-tuning: the run or checkpoint to start from, whose images are the default"}};
  method.wanted_ranks = ranks_for_devices;
  method.run = run_paws;
  method.readout = {.voting = {.k = Voting::everyone}, .learns_from_labels = true};
  method.plan = plan_paws;
  method.fit_plan = fit_warmup;
  return method;
}

}  // namespace tacit
