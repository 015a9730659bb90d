// Scores a run's checkpoints on sets of images or pairs, each as its method does.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "methods/recorded_run.h"

namespace tacit {

// An Embedder's, --val and --data, and those of every method's evaluation.
SettingSpecs evaluation_settings();

// All ranks use it together, and its errors are InputError on all.
class Evaluation {
 public:
  struct Set : SetScores {
    DatasetPtr images;
    std::filesystem::path pairs;  // In place of the images. Both are empty for a run's own pairs.
  };

  // Opens what the flags name, so that a mistake in them is not found only after a wait.
  Evaluation(const Session& session, Settings& settings);

  void score(Checkpoint checkpoint);
  // Of the last checkpoint.
  EvaluationResult result() const;
  // Of each set.
  std::vector<DatasetPtr> images() const;

  // ---- For a method's scorer ----
  // The validation split of `path`, or without one all of it. `flag` names it in messages.
  DatasetPtr open_set(const std::filesystem::path& path, const std::string& flag) const;
  // Throws if any of these is given.
  void refuse(const SettingSpecs& specs) const;
  RecordedRun& run() { return *run_; }

  const Session& session;
  Settings& settings;
  DatasetPtr voters;  // Of --labeled.
  Splits data;        // Of --data.
  std::vector<Set> sets;

 private:
  Splits open_labelled(const std::filesystem::path& path, const std::string& flag) const;
  void set_up(const Checkpoint& first);

  std::optional<RecordedRun> run_;
  Scorer scorer_;
  int64_t step_ = 0;
};

// Scores the run in --load once.
EvaluationResult evaluate_once(const Session& session, Settings& settings);

}  // namespace tacit
