// Ties a training to its run folder: finds it, checks that it is the same run, and logs and saves to it.
// Only rank 0 reads the folder, so ranks need no shared file system. All ranks make the same calls.
#pragma once

#include <future>

#include "run/run_folder.h"
#include "run/run_log.h"
#include "train/recipe.h"
#include "weights/start.h"

namespace tacit {

// Where a run goes without --logdir. `init` is its starting weights' fingerprint.
std::filesystem::path default_run_folder(const Trainable& method, const Recipe& recipe, Settings& settings,
                                         const std::string& init);

class RunRecord {
 public:
  // Changes nothing on disk. Throws InputError on all ranks if the folder holds another run.
  RunRecord(const Trainable& method, const Recipe& recipe, Settings& settings, Communicator& world, Observer& observer,
            StartingWeights start);

  // Empty for --fake, which saves nothing.
  const std::filesystem::path& path() const { return path_; }
  // Of the last checkpoint: 0 for a new run.
  int64_t step() const { return checkpoint_.step; }
  double loss() const { return checkpoint_.loss; }
  // Whether the run started from given weights.
  bool pretrained() const { return !checkpoint_.init.empty(); }
  // What its checkpoints will take, as a line for the user. Empty where it saves none.
  std::string disk_summary(const State& state) const;
  // This rank's recorded kernel choices.
  TuningRecord tuning() const;
  // What the last launch ran at. Empty for a new run.
  const std::string& precision() const { return precision_; }

  // Writes the checkpoint's state, or for a new run the initial one, to every rank's device. Returns it.
  NamedArrays restore(State& state, uint64_t seed);
  // Starts the folder's files.
  void begin(const Settings& settings, const Session& session, const std::vector<std::string>& metric_names);

  // Fills in the epoch's means, to which the step counts if it was applied.
  void log(Progress& progress, bool applied);
  void log(const Scores& scores, int64_t step);
  // The same, and the first score competes for the best epoch.
  void log_epoch(const Scores& scores, int64_t step);
  // Null on all but rank 0.
  EventLog* events() { return log_ ? &log_->events() : nullptr; }

  // Waits for the previous save, copies the state, and leaves the rest to a thread. Its failures, such as a
  // full disk or state that is not finite, are thrown by the next of these calls.
  void start_saving(const State& state, int64_t step, double loss) { write(state, step, loss, {}, false); }
  bool still_saving();
  void finish_saving();
  // For a launch's last step. Returns when the checkpoint is on the disk.
  void save(const State& state, int64_t step, double loss, NamedArrays derived = {});

 private:
  void adopt(Checkpoint stored, const Settings& settings);
  void require_no_other_run(const Trainable& method, const Settings& settings) const;
  RunFolder::Names checkpoint_names(bool last) const;
  void write(const State& state, int64_t step, double loss, NamedArrays derived, bool last);

  const Recipe& recipe_;
  Communicator& world_;
  std::filesystem::path path_;
  std::string precision_;
  Retention retention_;
  std::optional<RunFolder> folder_;  // On rank 0.
  std::optional<RunLog> log_;        // Likewise.
  std::optional<RowLog> rank_log_;
  Checkpoint checkpoint_;      // Has tensors only on rank 0, until `restore`.
  StartingWeights start_;      // Likewise.
  std::future<void> writing_;  // Last, so that it is waited for while the folder is still open.
};

}  // namespace tacit
