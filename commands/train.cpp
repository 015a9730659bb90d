#include "commands/train.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "commands/embed.h"
#include "commands/report.h"
#include "commands/train/plan.h"
#include "commands/train/request.h"
#include "commands/train/results.h"
#include "commands/train/rungs.h"
#include "dist/together.h"
#include "methods/ladder/runs.h"
#include "methods/network_choice.h"
#include "methods/registry.h"
#include "run/config_file.h"
#include "run/scores.h"
#include "weights/traced_trunk.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

fs::path embeddings_in(const fs::path& run) { return run / "embeddings.npy"; }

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

// ---- One training: SimCLR, MoCo or PAWS ----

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

// A run that has begun keeps its method.
std::string method_for(Settings flags, const Splits& data, Communicator& world) {
  if (learns_from_labels(flags)) return "paws";
  std::string begun;
  together(world, [&] {
    if (world.ranks().rank != 0) return;
    for (const char* name : {"simclr", "moco"}) {
      if (settings_in_config(flags.path("logdir") / "config.json", training_settings(listed_method(name))))
        begun = name;
    }
  });
  broadcast(world, begun);
  if (!begun.empty()) return begun;
  if (flags.given("init") || flags.given("queue")) return "moco";
  return affords_a_resnet(*data.train, budget_of_request(flags, world)) ? "moco" : "simclr";
}

AutomaticResult train_once(Settings& flags, const Splits& data, Watchdog& world, Observer& observer) {
  const Method method = listed_method(method_for(flags, data, world));
  Settings settings(training_settings(method));
  flags.pass_to(settings);
  if (flags.flag("small")) observer.note("small   there is no student, as this run has no pretrained teacher");
  TrainingPlan plan = plan_training(method, settings, data, seconds_of_request(flags), world, observer);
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
  const auto before = theirs.empty() ? teacher.outcomes.among(ladder.best.outcomes).top1() : theirs.front().value;
  const auto after = ours.empty() ? ladder.best.outcomes.top1() : ours.front().value;
  if (!theirs.empty())
    figures.emplace_back("teacher_" + theirs.front().name, std::round(100 * theirs.front().value) / 100);
  std::string where = teacher.fit ? "held-out labels" : "images that it has learnt, which flatters it";
  if (!theirs.empty() && has_labels(ladder.val())) where = fmt::format("{} validation images", count);
  ladder.observer.note(fmt::format(
      "student {}: {:.3g} times as fast as its teacher here, with {:.3g} of its GFLOP an image for {:.3g}; {}",
      small.weights.model.description(), speedup, gflop_per_image(small.embedder.model()),
      gflop_per_image(large.embedder.model()),
      before && after ? fmt::format("top-1 {:.1f}% for the teacher's {:.1f}%, on {}", *after, *before, where)
                      : "there are no labels to tell what accuracy that costs"));
  return figures;
}

AutomaticResult climb(Settings& flags, const Splits& data, Watchdog& world, Observer& observer) {
  require_precision_for_training(flags);
  find_hub_start(flags, "init", world, observer);  // Any download comes before the clock starts.
  Ladder ladder(flags, data, seconds_of_request(flags), world, observer);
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
  if (teacher && ladder.record().rungs.back().taken) result.details = weigh_student(ladder, *teacher, validation);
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
  const Splits data = open_request(flags, world);
  return choose_start(flags, data, world, observer) ? climb(flags, data, world, observer)
                                                    : train_once(flags, data, world, observer);
}

}  // namespace tacit
