#include "commands/train.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "commands/embed.h"
#include "commands/report.h"
#include "commands/train/plan.h"
#include "commands/train/results.h"
#include "commands/train/rungs.h"
#include "commands/train/start.h"
#include "dist/together.h"
#include "methods/common/labels.h"
#include "methods/ladder/runs.h"
#include "methods/registry.h"
#include "run/config_file.h"
#include "run/same_data.h"
#include "run/scores.h"
#include "weights/traced_trunk.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

constexpr double default_minutes = 10;
constexpr const char* from_scratch = "none";

fs::path embeddings_in(const fs::path& run) { return run / "embeddings.npy"; }

// ---- Before any work ----

// The first of them that is given, or null.
const char* first_given(const Settings& flags, std::initializer_list<const char*> names) {
  const auto* found = std::ranges::find_if(names, [&](const char* name) { return flags.given(name); });
  return found == names.end() ? nullptr : *found;
}

// A flag that describes one training, where a ladder has several or none.
const char* flag_of_one_training(const Settings& flags) {
  return first_given(flags, {"epochs", "steps", "max-steps", "adapt", "queue", "profile"});
}

bool names_a_network(Settings flags) {
  return !flags.flag("small") && (first_given(flags, {"arch", "width", "stem"}) != nullptr ||
                                  (flags.given("arch-options") && !flags.given("init")));
}

bool asks_for_scratch(Settings flags) { return flags.text("init") == from_scratch; }

void require_sense(Settings flags) {
  if (!flags.given("data")) throw InputError("train needs a folder of images, as in `tacit train photos/`.");
  if (const char* length = first_given(flags, {"epochs", "steps"}); length != nullptr && flags.given("minutes")) {
    throw InputError(fmt::format("--minutes and --{} both set the length of the run. Give one.", length));
  }
  if (learns_from_labels(flags) && flags.given("queue")) {
    throw InputError("--queue is MoCo's, and with --labeled the method is PAWS. Leave one out.");
  }
  if (!flags.flag("small")) return;
  if (asks_for_scratch(flags)) throw InputError("--small learns from pretrained weights. Leave out --init none.");
  if (const char* flag = flag_of_one_training(flags)) {
    throw InputError(fmt::format("--{} asks for one training, and --small needs two. Leave one out.", flag));
  }
}

// Before the training, whose lock then keeps others out. A folder without a config.json is not yet a run's, so what it
// holds is someone else's.
void require_room_for_results(const fs::path& run) {
  std::error_code absent;
  if (!fs::is_directory(run, absent)) return;
  std::vector<Output> results = embedding_files(embeddings_in(run));
  results.push_back(report_file(report_in(run)));
  if (!fs::exists(run / "config.json", absent)) {
    for (Output& result : results) result.is_ours = [](const fs::path&) { return false; };
  }
  const Outputs claimed("--logdir", results);
}

// More labels make another run. The first release named no folder after them, and its runs are still found.
std::string default_folder(Settings flags, const Splits& data, Communicator& world) {
  std::string folder = folder_of_flags("train", flags, *data.train, {"labeled", "init", "subset"});
  together(world, [&] {
    if (std::error_code absent; !learns_from_labels(flags) || fs::exists(folder, absent)) return;
    folder += fmt::format("-{:06x}", mix_bits(resolve_labels(flags, data).train->digest()) >> 40);
  });
  broadcast(world, folder);
  return folder;
}

// Of the run in a folder: its "kind", and for a ladder its "start" and "minutes". Empty if there is none.
SettingTexts run_in(const fs::path& folder, const SettingSpecs& specs, Communicator& world) {
  SettingTexts found;
  together(world, [&] {
    if (world.ranks().rank != 0) return;
    if (const std::optional<LadderRecord> record = LadderRecord::read(folder)) {
      found = {{"kind", "ladder"}, {"start", record->start}};
      std::optional<Settings> config = settings_in_config(folder / "config.json", specs);
      if (config) found["minutes"] = to_text(config->real("minutes", default_minutes));
    } else if (std::error_code absent; fs::exists(folder / "config.json", absent)) {
      found = {{"kind", "one training"}};
    }
  });
  broadcast(world, found);
  return found;
}

// Leaves --init naming the weights to start from, or not given. Returns whether the run is a ladder.
bool choose_start(Settings& flags, const Splits& data, Communicator& world, Observer& observer) {
  const fs::path run = flags.path("logdir");
  const SettingTexts earlier = run_in(run, flags.specs(), world);
  const bool scratch = asks_for_scratch(flags) || (names_a_network(flags) && !flags.given("init"));
  const bool one_training = scratch || names_a_network(flags) || flag_of_one_training(flags) != nullptr;
  if (scratch) flags.forget("init");
  if (earlier.contains("start")) {
    if (one_training) {
      throw Shared<InputError>(
          fmt::format("--logdir {} holds a ladder from {}, and these flags ask for one training. "
                      "Repeat that run's command to resume it, or choose another folder.",
                      run.string(), earlier.at("start")));
    }
    flags.give("init", earlier.at("start"), "the run's --init");
    if (earlier.contains("minutes")) flags.forget("minutes");
    flags.inherit(earlier, "the run's", {"minutes"});
    return true;
  }
  if (!earlier.empty() && !one_training) {
    observer.note("start   the folder holds one training, which goes on; another --logdir would climb the ladder");
  }
  if (!earlier.empty() || scratch) return false;
  if (!flags.given("init")) {
    Settings own = flags;
    Observer silence;  // The training will say it all again.
    const Planning::Budget budget =
        budget_for(60 * own.real("minutes", default_minutes), own, Session(own, world, silence));
    const int64_t images = std::min(data.train->size(), learns_from_labels(flags) ? most_sampled_images : INT64_MAX);
    give_default_start(flags, images, budget, world, observer);
  }
  return flags.given("init") && !one_training;
}

// ---- One training: MoCo or PAWS ----

void embed_all(Settings settings, Communicator& world, Observer& observer, const fs::path& run, const Splits& data) {
  observer.note("embedding the images");
  const Session session(settings, world, observer);
  Settings load(embedder_settings());
  load.give_flag("load", run);
  std::optional<Outputs> files;
  together(world, [&] {
    if (world.ranks().rank == 0) files.emplace("--logdir", embedding_files(embeddings_in(run)));
  });
  embed_into(embeddings_in(run), Embedder(session, load), data, files);
}

std::string start_of_run(const fs::path& run, const Method& method, Communicator& world) {
  std::string start = from_scratch;
  if (world.ranks().rank == 0) {
    std::optional<Settings> config = settings_in_config(run / "config.json", training_settings(method));
    if (config) start = config->text("init", from_scratch);
  }
  broadcast(world, start);
  return start;
}

AutomaticResult train_once(Settings& flags, const Splits& data, Watchdog& world, Observer& observer) {
  const Method method = listed_method(learns_from_labels(flags) ? "paws" : "moco");
  Settings settings(training_settings(method));
  flags.pass_to(settings);
  if (flags.flag("small")) observer.note("small   there is no student, as this run has no pretrained teacher");
  TrainingPlan plan =
      plan_training(method, settings, data, 60 * flags.real("minutes", default_minutes), world, observer);
  const fs::path run = plan.settings.path("logdir");
  for (const std::string& reason : plan.reasons) observer.note(reason);

  AutomaticResult result{train(method, plan.settings, world, observer), method.name};
  result.start = start_of_run(run, method, world);
  result.kept = method.name;
  if (result.signal != 0) return result;
  together(world, [&] {
    if (world.ranks().rank == 0) report_on({run, data}, report_in(run), flags, observer);
  });
  embed_all(flags, world, observer, run, data);
  result.report = report_in(run);
  result.embeddings = embeddings_in(run);
  return result;
}

// ---- A ladder ----

// Says what the student has cost and gained, and returns that for --json.
SettingValues weigh_student(Ladder& ladder, const Candidate& teacher, const Validation& of_student) {
  const Network &large = *teacher.network, &small = *ladder.best.network;
  const double speedup = large.store.seconds_per_image() / small.store.seconds_per_image();
  SettingValues figures{{"speedup", std::round(10 * speedup) / 10}};
  const Validation of_teacher(ladder, teacher, ladder.seconds_left());
  const int64_t count = std::min(of_teacher.count(), of_student.count());
  const Scores theirs = of_teacher.scores(count), ours = of_student.scores(count);
  const auto before = theirs.empty() ? teacher.outcomes.top1() : theirs.front().value;
  const auto after = ours.empty() ? ladder.best.outcomes.top1() : ours.front().value;
  if (!theirs.empty())
    figures.emplace_back("teacher_" + theirs.front().name, std::round(100 * theirs.front().value) / 100);
  const std::string where =
      theirs.empty() || count == 0 ? "held-out labels" : fmt::format("{} validation images", count);
  ladder.observer.note(fmt::format(
      "student {}: {:.3g} times as fast as its teacher here, with {:.3g} of its GFLOP an image for {:.3g}; {}",
      small.weights.model.description(), speedup, gflop_per_image(small.embedder.model()),
      gflop_per_image(large.embedder.model()),
      before && after ? fmt::format("top-1 {:.1f}% for the teacher's {:.1f}%, on {}", *after, *before, where)
                      : "there are no labels to tell what accuracy that costs"));
  return figures;
}

AutomaticResult climb(Settings& flags, const Splits& data, Watchdog& world, Observer& observer) {
  find_hub_start(flags, "init", world, observer);  // Any download comes before the clock starts.
  Ladder ladder(flags, data, 60 * flags.real("minutes", default_minutes), world, observer);
  AutomaticResult result{{.loss = std::numeric_limits<double>::quiet_NaN()}, ladder.method.name};
  result.start = ladder.record().start;
  result.checkpoint = latest_checkpoint_in(ladder.path);
  std::optional<Candidate> teacher;
  try {
    const std::string ending = ladder.has_classes() ? climb_with_labels(ladder) : climb_without_labels(ladder);
    if (flags.flag("small")) {
      teacher = ladder.best;
      distil_the_best(ladder);
    }
    ladder.end(ending);
  } catch (const RungStopped& stopped) {
    result.signal = stopped.result.signal;
    observer.note(fmt::format("the best model so far is in {}", result.checkpoint.string()));
  }
  result.kept = ladder.record().kept()->name;
  result.step = std::ssize(ladder.record().rungs);
  result.images_per_s = 1 / ladder.best.network->store.seconds_per_image();
  if (result.signal != 0) return result;

  const Validation validation(ladder, ladder.best, ladder.seconds_left());
  result.scores = validation.scores(validation.count());
  ladder.log(result.scores);
  const bool sampled = ladder.val() && validation.count() < ladder.val()->size();
  tell_scores(observer, result.scores,
              sampled ? fmt::format("on a sample of {} validation images", validation.count()) : "of " + result.kept);
  tell_parts(observer, result.scores);
  if (teacher) result.details = weigh_student(ladder, *teacher, validation);
  observer.note(fmt::format("the model is saved in {}", result.checkpoint.string()));
  result.report = report_in(ladder.path);
  result.embeddings = embeddings_in(ladder.path);
  together(world, [&] {
    if (world.ranks().rank == 0) report_on(validation.report_request(), result.report, flags, observer);
  });
  validation.write_embeddings(result.embeddings);
  return result;
}

}  // namespace

Command method_command(const Method& method) {
  return {method.name, method.summary, method.examples, command_settings(method), true};
}

Command train_command() {
  SettingSpecs specs = training_settings(ladder_method());
  std::erase_if(specs, [](const SettingSpec& spec) { return spec.name == "fake"; });
  for (SettingSpec& spec : specs) {
    spec.positional = spec.name == "data";
    if (spec.name == "data") spec.help = "Anything that --data accepts";
    if (spec.name == "init") spec.help = "The weights to start from; default: DINOv2. none trains from scratch";
  }
  return {"train", "Folder in; model, embeddings and report out: the best that the time allows",
          "  tacit train photos/\n"
          "  tacit train photos/ --labeled examples/ --minutes 60\n"
          "  tacit train photos/ --labeled examples/ --small\n"
          "  tacit train photos/ --init none --logdir runs/mine",
          specs, true};
}

AutomaticResult run_train(Settings& flags, Watchdog& world, Observer& observer) {
  together(world, [&] {
    if (world.ranks().rank == 0) require_room_for_results(flags.path("logdir"));
  });
  const Splits data = open_on_all_ranks(world, "the data", [&] {
    require_sense(flags);
    return open_data(flags);
  });
  together(world, [&] {
    if (data.train->size() < 2) throw InputError("the data is one image, and training needs at least two. Add more.");
  });
  if (!flags.given("logdir")) flags.give("logdir", default_folder(flags, data, world), "--logdir");
  return choose_start(flags, data, world, observer) ? climb(flags, data, world, observer)
                                                    : train_once(flags, data, world, observer);
}

}  // namespace tacit
