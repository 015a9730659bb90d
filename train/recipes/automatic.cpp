#include "train/recipes/automatic.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cmath>
#include <set>

#include "dist/together.h"
#include "train/cores.h"
#include "train/recipes/adaptation.h"
#include "train/recipes/moco.h"
#include "train/recipes/paws.h"
#include "train/recipes/paws_views.h"
#include "train/run_defaults.h"
#include "train/same_data.h"
#include "train/settings/config_file.h"
#include "train/step_runner.h"
#include "train/trainer.h"
#include "train/weights.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

constexpr double default_minutes = 10;
constexpr int64_t most_epochs = 400, most_gentle_epochs = 60;

// Round figures for what a step sustains. They choose the model, which must not hang on a noisy timing.
constexpr double gflops_per_core = 100, gflops_per_gpu = 50000;
constexpr double passes_per_image = 4;  // MoCo's cost in forward passes: the key's, the query's, and two backward.

struct Network {
  const char* arch;
  double width;
  int side;              // Of photographs. Thumbnails keep their size.
  int64_t least_images;  // With fewer, a smaller network learns as much.

  double gflop_per_image(ImageSize size, bool small_stem) const {
    const double at_224 = std::string_view(arch) == "resnet50" ? 8.2 : 3.6;
    return at_224 * width * width * static_cast<double>(size.pixels()) / (224 * 224) * (small_stem ? 15 : 1);
  }
};

constexpr std::array networks{Network{"resnet18", 0.25, 64, 0}, Network{"resnet18", 0.5, 96, 200},
                              Network{"resnet18", 1, 128, 1000}, Network{"resnet18", 1, 224, 5000},
                              Network{"resnet50", 1, 224, 20000}};

std::string duration_in_words(double seconds) {
  if (seconds < 99) return fmt::format("{:.2g} s", seconds);
  return seconds < 6000 ? fmt::format("{:.0f} minutes", seconds / 60) : fmt::format("{:.1f} hours", seconds / 3600);
}

// It depends on no choice of the plan's, so that the same command finds its run before anything is timed.
fs::path default_folder(Settings flags, const Dataset& images) {
  flags.resolve_given();
  uint64_t hash = hash_text(flags.text("precision", "auto"), images.fingerprint());
  for (const auto& [name, value] : flags.identity()) hash = hash_text(fmt::format(" {}={}", name, value), hash);
  for (const std::string name : {"labeled", "init"}) {
    if (flags.given(name)) hash = hash_text(name + fs::weakly_canonical(flags.path(name)).string(), hash);
  }
  return fs::path("runs") / fmt::format("train-{:08x}", mix_bits(hash) >> 32);
}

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

// Of steps that are thrown away, after one or two that warm up.
double seconds_per_step(const Session& session, const Recipe& recipe, double timed_seconds) {
  State state(*session.backend);
  const auto learner = recipe.make_learner(state, session.precision);
  StepRunner runner(session, recipe, *learner, state, 0, 0);
  state.write(state.initial_values(0));
  const auto step = [&] {
    runner.launch();
    runner.collect();
  };
  const bool one_ahead = session.backend->asynchronous();  // As in training.
  if (one_ahead) runner.launch();
  step();
  if (one_ahead) step();

  const auto start = std::chrono::steady_clock::now();
  double seconds = 0;
  int steps = 0;
  for (; seconds < timed_seconds; ++steps) {
    step();
    const std::chrono::duration<double> mine = std::chrono::steady_clock::now() - start;
    seconds = std::ranges::max(gather(session.world, std::vector{mine.count()}));
  }
  if (one_ahead) runner.collect();
  return seconds / steps;
}

// Each choice is a default: it is given after the flags, and so never replaces one.
class Planner {
 public:
  Planner(TrainingPlan& plan, Settings& flags, Communicator& world)
      : plan_(plan),
        settings_(plan.settings),
        images_(*plan.data.train),
        budget_(60 * flags.real("minutes", default_minutes)),
        session_(flags, world, silence_),
        gpu_(session_.backend->asynchronous()) {
    session_.saving = {static_cast<int>(flags.integer("accumulate", 1)), flags.flag("recompute")};
    // By what one process would have on rank 0's machine, so that ranks change only the speed.
    const auto threads =
        static_cast<double>(flags.given("threads") ? flags.integer("threads", 0) : cores_of_this_machine());
    gflop_ = gather(world, std::vector{budget_ * (gpu_ ? gflops_per_gpu : gflops_per_core * threads)}).front();
  }

  void choose_all() {
    if (settings_.given("init")) take_model_from_init();
    const bool batch_given = settings_.given("batch");
    if (plan_.method.name == "moco") {
      say("method", images_.classes().empty()
                        ? "MoCo, as there are no labels"
                        : "MoCo, as there is no --labeled; the data's own labels only score the result");
      choose_network();
      if (!adapts_gently(settings_)) choose_moco();
    } else {
      say("method", "PAWS, as --labeled names the classes of some images");
      say("sizes", fmt::format("PAWS's own for {}, where no flag gives them", gpu_ ? "a GPU" : "a CPU"));
    }
    // A CPU gains nothing by more, and the budget would come to few steps.
    if (adapts_gently(settings_) && !gpu_ && gentle_batch(&images_, 256) > 32) choose("batch", 32);
    const auto [recipe, step_seconds] = time_steps(batch_given);
    if (!settings_.given("steps") && !settings_.given("epochs")) choose_steps(recipe, step_seconds);
    if (!settings_.given("epochs")) fit_epochs_to_steps(recipe);
    if (images_.size() < 1000 && !settings_.given("init")) {
      say("advice", "so few images teach little from scratch; --init starts from pretrained weights");
    }
    weigh_passes(recipe, step_seconds);
  }

 private:
  void choose(const std::string& name, const auto& value) {
    if (!settings_.given(name)) chosen_.insert(name);
    settings_.give(name, fmt::format("{}", value), "the chosen --" + name);
  }

  void say(std::string_view topic, const std::string& reason) {
    plan_.reasons.push_back(fmt::format("{:8}{}: {}", plan_.reasons.empty() ? "plan" : "", topic, reason));
  }

  // The reason holds only for a value of the planner's own.
  std::string because(const std::string& name, const std::string& value, const std::string& reason) const {
    return fmt::format("{}, {}", value, chosen_.contains(name) ? reason : "as given");
  }

  void take_model_from_init() {
    const Checkpoint start = load_starting_weights(settings_, "init", session_.world, silence_).run;
    const SettingTexts& model = start.settings;
    give_adaptation(start, plan_.data, settings_);
    const std::string size = model.contains("image-size") ? model.at("image-size") : to_string(image_size_for(images_));
    settings_.give("image-size", size, "the weights' image-size");
  }

  // The largest that the budget shows each image a hundred times, or two million images in all.
  void choose_network() {
    const ImageSize natural = image_size_for(images_);
    const bool small = is_small(natural) && natural == images_.typical_size();
    const auto size_for = [&](const Network& network) {
      const int side = std::min(network.side, natural.height);
      return small ? natural : ImageSize{side, side};
    };
    const auto cost = [&](const Network& n) { return passes_per_image * n.gflop_per_image(size_for(n), small); };
    const double wanted = std::min(100. * static_cast<double>(images_.size()), 2e6);
    Network best = networks.front();
    std::string limit = "the largest that it picks";
    for (const Network& network : networks) {
      if (small && network.side > 128) break;
      if (images_.size() < network.least_images) {
        limit = fmt::format("as {} images are too few for a larger one", images_.size());
      } else if (wanted * cost(network) > gflop_) {
        limit = fmt::format("as {} on this device would show a larger one too few images", duration_in_words(budget_));
      } else {
        best = network;
        continue;
      }
      break;
    }
    expected_images_ = std::min(gflop_ / cost(best), static_cast<double>(most_epochs * images_.size()));

    if (settings_.given("arch") || settings_.given("width")) limit = "as given";
    if (settings_.given("arch")) choose("width", 1);
    const bool has_stems = !settings_.given("arch") || settings_.text("arch").starts_with("resnet");
    if (has_stems && !small && !settings_.given("image-size") && size_for(best).height == 64) choose("stem", "large");
    choose("arch", best.arch);
    choose("width", best.width);
    choose("image-size", to_string(size_for(best)));
    const std::string model = fmt::format("{} at width {}", settings_.text("arch"), settings_.real("width", 1));
    const std::string size = settings_.text("image-size");
    if (settings_.given("init")) {
      say("model", fmt::format("{}, image size {}, to suit --init", model, size));
    } else {
      say("model", fmt::format("{}, {}", model, limit));
      say("image size", because("image-size", size,
                                small ? "the images' own"
                                      : "to suit that model and images of about " + to_string(images_.typical_size())));
    }
    choose("recipe", !small ? "v2" : is_grey(images_) ? "fashion" : "cifar10");
  }

  void choose_moco() {
    const auto power_within = [](int64_t count) { return static_cast<int64_t>(std::bit_floor<uint64_t>(count)); };
    const bool photos = settings_.text("recipe") == "v2";
    const int64_t images = images_.size(), usual = gpu_ ? 256 : photos ? 64 : 128;
    int64_t batch = std::clamp<int64_t>(power_within(images / 8), 8, usual);
    batch = std::min({batch, power_within(images), power_within(settings_.integer("queue", batch))});
    choose("batch", batch);
    batch = settings_.integer("batch", batch);
    say("batch", because("batch", std::to_string(batch),
                         batch >= usual ? fmt::format("which keeps a {} busy", gpu_ ? "GPU" : "CPU")
                                        : "so that the data lasts several steps, within the queue"));

    // The published key encoder takes thousands of steps to follow, and its queue hundreds to fill.
    const bool brief = expected_images_ < 1e7;
    const int64_t longest = brief || !photos ? 4096 : 65536;
    choose("queue", std::max(std::min(longest, power_within(images / 2)), batch));
    const int64_t queue = settings_.integer("queue", 0);
    say("queue", because("queue", std::to_string(queue),
                         queue < longest ? "so that an image seldom meets itself in it"
                         : brief         ? "which a short run soon fills"
                                         : "as published"));
    if (brief) choose("key-momentum", 0.99);
    // The recipes' 0.06 is for batches from 128, and would wipe out pretrained weights.
    const double share = static_cast<double>(batch) / 128;
    if (settings_.given("init")) choose("lr", 0.015 * share);
    if (brief) choose("lr", 0.06 * std::min(share, 1.));
  }

  // Halves a batch of its own choice until the device has room.
  std::pair<Recipe, double> time_steps(bool batch_given) {
    for (const Ranks ranks = session_.world.ranks();;) {
      Recipe recipe{};
      together(session_.world, [&] {
        Settings trial = settings_;
        recipe = plan_.method.resolve(trial, plan_.data, ranks);
      });
      try {
        return {recipe, seconds_per_step(session_, recipe, std::clamp(budget_ / 100, 0.1, 3.))};
      } catch (const OutOfMemory&) {
        if (batch_given || recipe.batch() % (4 * ranks.count) != 0) throw;
        settings_.forget("batch");
        choose("batch", recipe.batch() / 2);
        say("batch", fmt::format("halved to {}, as the device has too little memory", recipe.batch() / 2));
      }
    }
  }

  void choose_steps(const Recipe& recipe, double step_seconds) {
    const int64_t per_epoch = recipe.schedule.steps_per_epoch;
    const int64_t most = (adapts_gently(settings_) ? most_gentle_epochs : most_epochs) * per_epoch;
    const auto steps = static_cast<int64_t>(std::clamp(budget_ / step_seconds, 1., std::min<double>(most, INT32_MAX)));
    choose("steps", steps);
    say("length",
        fmt::format("{} steps of {:.2g} s, or {:.3g} epochs, {} {}", steps, step_seconds,
                    static_cast<double>(steps) / static_cast<double>(per_epoch),
                    steps == most ? "which is plenty, and needs less than" : "to fill", duration_in_words(budget_)));
  }

  void fit_epochs_to_steps(const Recipe& recipe) {
    const int64_t steps = settings_.integer("steps", 0), epochs = ceil_div(steps, recipe.schedule.steps_per_epoch);
    choose("epochs", epochs);
    if (plan_.method.name != "paws") return;
    const double warmup_share = std::clamp(100. / static_cast<double>(steps), 1. / 60, 0.25);  // As is PAWS's own.
    choose("warmup-epochs", warmup_share * static_cast<double>(epochs));
  }

  // Embedding is a forward pass over all the data, and scoring two more. A step does about two for each of its views.
  void weigh_passes(const Recipe& recipe, double step_seconds) {
    double step_pixels = 0;
    for (const Stream& stream : recipe.streams) {
      for (const ViewRecipe& view : stream.views) step_pixels += static_cast<double>(stream.batch * view.size.pixels());
    }
    const int64_t count = images_.size() + (plan_.data.val ? plan_.data.val->size() : 0);
    const double pass =
        step_seconds * static_cast<double>(count * recipe.model.image_size.pixels()) / (2 * step_pixels);
    const double training =
        step_seconds * static_cast<double>(settings_.integer(
                           "steps", settings_.integer("epochs", 1) * recipe.schedule.steps_per_epoch));
    if (!images_.classes().empty() && !settings_.given("no-score") && 2 * pass > std::max(training / 2, 20.)) {
      choose("no-score", true);
      say("scores", fmt::format("left out, as they would add about {}; `tacit eval` gives them later",
                                duration_in_words(2 * pass)));
    }
    if (pass < std::max(training / 10, 5.)) return;
    say("embeddings", fmt::format("about {} more for all {} images. They come last, after the model and the report",
                                  duration_in_words(pass), count));
  }

  TrainingPlan& plan_;
  Settings& settings_;
  const Dataset& images_;
  std::set<std::string> chosen_;
  double budget_;     // Seconds.
  Observer silence_;  // The training will say it all again.
  Session session_;
  bool gpu_;
  double gflop_ = 0;            // That one device can do within the budget.
  double expected_images_ = 0;  // That the chosen network will see.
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

TrainingPlan plan_training(Settings& flags, Communicator& world) {
  const Method method = flags.given("labeled") ? paws_method() : moco_method();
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
    plan.settings.give("logdir", default_folder(flags, *plan.data.train));
    if (world.ranks().rank == 0) earlier = earlier_choices(plan.settings.path("logdir"), method);
  });
  broadcast(world, earlier);
  if (earlier.empty()) {
    Planner(plan, flags, world).choose_all();
  } else {
    for (const auto& [name, value] : earlier) plan.settings.give(name, value, "the run's " + name);
    plan.reasons = {"plan    as the run's first launch recorded it; another --minutes needs another --logdir"};
  }
  return plan;
}

}  // namespace tacit
