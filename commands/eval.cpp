#include "commands/eval.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <deque>

#include "dist/together.h"
#include "evaluate/watcher.h"
#include "methods/evaluation.h"
#include "run/tensorboard.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

constexpr double seconds_to_start = 600, seconds_to_resume = 10;

// A set's events have a folder to themselves, as TensorBoard follows only one file in each.
class SetLog {
 public:
  SetLog(const fs::path& folder, int64_t first_step) try {
    fs::create_directories(folder);
    if (!lock_.emplace(folder / ".lock", O_RDWR | O_CREAT).try_lock()) {
      throw InputError(fmt::format("another watcher logs to {}. Stop it, or name the set otherwise.", folder.string()));
    }
    events_.emplace(folder, first_step);
  } catch (const std::system_error& error) {
    throw InputError(fmt::format("--watch cannot log to {}: {}.", folder.string(), error.code().message()));
  }

  void log(const Scores& scores, int64_t step) {
    for (const Score& score : scores) events_->scalar("score/" + score.name, step, score.value);
    events_->flush();
  }

 private:
  std::optional<OutputFile> lock_;
  std::optional<EventLog> events_;
};

EvaluationResult watch(const Session& session, Settings& settings) {
  Evaluation evaluation(session, settings);
  Communicator& world = session.world;
  const fs::path folder = settings.path("load");
  together(world, [&] {
    if (folder.empty() || fs::is_regular_file(folder)) throw InputError("--watch needs --load to name a run folder.");
  });
  const Watcher::Patience patience{settings.real("wait", seconds_to_start), settings.real("wait", seconds_to_resume)};
  Watcher watcher(folder, patience, world, session.observer);
  std::deque<SetLog> logs;
  std::vector<int64_t> scored;
  while (std::optional<Checkpoint> checkpoint = watcher.next()) {
    const int64_t step = scored.emplace_back(checkpoint->step);
    evaluation.score(std::move(*checkpoint));
    together(world, [&] {
      for (size_t i = 0; world.ranks().rank == 0 && i < evaluation.sets.size(); ++i) {
        const Evaluation::Set& set = evaluation.sets[i];
        if (i == logs.size()) logs.emplace_back(folder / "eval" / set.name, step);
        logs[i].log(set.scores, step);
      }
    });
  }
  if (scored.empty()) {
    throw Shared<InputError>(fmt::format(
        "--load {} has no checkpoint to score, and no training runs in it. Check the path, or raise --wait.",
        folder.string()));
  }
  session.observer.note(watcher.finished() ? "the training has finished"
                                           : "the training is no longer running, and its last step was not scored");
  EvaluationResult result = evaluation.result();
  result.watched = {watcher.finished(), scored, watcher.skipped()};
  return result;
}

}  // namespace

Command eval_command() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  const SettingSpecs watching{
      {"watch", flag, launch, "Score each checkpoint of a training as it appears, and log to TensorBoard"},
      {"wait", real, launch, "Seconds to wait while no training runs; default: 600 for its start, 10 after a stop"}};
  return {"eval", "Score a run as its training does, once or for each new checkpoint",
          "  tacit eval --load runs/paws\n"
          "  tacit eval --load runs/v2 --watch --val day=sets/day --val night=sets/night",
          joined({evaluation_settings(), watching, session_settings()}), true};
}

EvaluationResult run_eval(Settings& settings, Communicator& world, Observer& observer) {
  const Session session(settings, world, observer);
  return settings.flag("watch") ? watch(session, settings) : evaluate_once(session, settings);
}

}  // namespace tacit
