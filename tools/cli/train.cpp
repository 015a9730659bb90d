// tacit train: a training with settings chosen for the user, then its report and embeddings.
#include <fmt/core.h>

#include "dist/together.h"
#include "tools/cli/json_output.h"
#include "tools/cli/launch.h"
#include "tools/cli/report.h"
#include "tools/cli/training.h"
#include "train/evaluate/embedder.h"
#include "train/monitor/report.h"
#include "train/recipes/automatic.h"

namespace tacit::cli {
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
  const Outputs trial("--logdir", results);
}

void embed_all(Settings settings, Communicator& world, Console& console, const fs::path& run, const Splits& data) {
  const Session session(settings, world, console);
  Settings load(embedder_settings());
  load.give("load", run);
  std::optional<Outputs> files;
  together(world, [&] {
    if (world.ranks().rank == 0) files.emplace("--logdir", embedding_files(embeddings_in(run)));
  });
  const Embeddings written = write_embeddings(Embedder(session, load), data, files);
  console.note(fmt::format("{} rows of {} features are in {}, and their paths in {}", written.rows, written.width,
                           embeddings_in(run).string(), paths_beside(embeddings_in(run)).string()));
}

int run_train(Settings& flags, Communicator& world) {
  Console console(world.ranks());
  const bool writes = world.ranks().rank == 0;
  together(world, [&] {
    if (writes) require_room_for_results(flags.path("logdir"));
  });
  TrainingPlan plan = plan_training(flags, world);
  const fs::path run = plan.settings.path("logdir");
  for (const std::string& reason : plan.reasons) console.note(reason);

  const TrainingResult result = train_aloud(plan.method, plan.settings, world, console);
  JsonObject files;
  if (result.signal == 0) {
    together(world, [&] {
      if (writes) report_alone(flags, console, run, plan.data, report_in(run));
    });
    console.note("embedding the images");
    embed_all(flags, world, console, run, plan.data);
    files = {{"report", report_in(run).string()}, {"embeddings", embeddings_in(run).string()}};
  }
  files.emplace_back("method", plan.method.name);
  if (writes && flags.flag("json")) fmt::print("{}\n", json_of(result, files));
  return exit_status(result);
}

}  // namespace

Command train_command() {
  return {"train", "Folder in; model, embeddings and report out, with settings chosen for you",
          "  tacit train photos/\n"
          "  tacit train photos/ --labeled examples/ --minutes 60\n"
          "  tacit train photos/ --init resnet50.safetensors --logdir runs/mine",
          joined({automatic_settings(), {ranks_setting(), json_setting()}}), run_train};
}

}  // namespace tacit::cli
