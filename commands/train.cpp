#include "commands/train.h"

#include "commands/embed.h"
#include "commands/report.h"
#include "commands/train_plan.h"
#include "dist/together.h"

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

}  // namespace

Command method_command(const Method& method) {
  return {method.name, method.summary, method.examples, command_settings(method), true};
}

Command train_command() {
  return {"train", "Folder in; model, embeddings and report out, with settings chosen for you",
          "  tacit train photos/\n"
          "  tacit train photos/ --labeled examples/ --minutes 60\n"
          "  tacit train photos/ --init resnet50.safetensors --logdir runs/mine",
          automatic_settings(), true};
}

AutomaticResult run_train(Settings& flags, Watchdog& world, Observer& observer) {
  const bool writes = world.ranks().rank == 0;
  together(world, [&] {
    if (writes) require_room_for_results(flags.path("logdir"));
  });
  TrainingPlan plan = plan_training(flags, world, observer);
  const fs::path run = plan.settings.path("logdir");
  for (const std::string& reason : plan.reasons) observer.note(reason);

  const TrainingResult trained = train(plan.method, plan.settings, world, observer);
  if (trained.signal != 0) return {trained, plan.method.name};
  together(world, [&] {
    if (writes) report_on({run, plan.data}, report_in(run), flags, observer);
  });
  embed_all(flags, world, observer, run, plan.data);
  return {trained, plan.method.name, report_in(run), embeddings_in(run)};
}

}  // namespace tacit
