// A way of learning, whole. It yields its command with its help, its entry in the library, and what `eval`, `predict`
// and `report` do with its runs. CONTRIBUTING.md works through one.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "evaluate/classifier.h"
#include "train/trainer.h"

namespace tacit {

class Evaluation;
class Planning;
struct Method;

// Scores a checkpoint on an evaluation's sets.
using Scorer = std::function<void(Checkpoint run)>;

// A section of a report.
struct ReportPictures {
  std::string title, caption;
  NamedArrays pictures;  // Each is 8-bit [height, width, 3].
};

// What most methods do. A run that started from other weights resumes without them.
TrainingResult train_or_resume(const Method& method, Settings& settings, Watchdog& world, Observer& observer);
// By the share of the images whose class the run names rightly.
Scorer classification_scorer(Evaluation& evaluation, const Checkpoint& first);

// Only the name, the settings, `resolve`, the summary and the examples are needed.
struct Method : Trainable {
  // ---- Its command ----
  std::string summary, examples;
  SettingSpecs launch_settings;  // That `run` deals with, and the loop never sees.
  SettingTexts help;             // For shared settings that mean something else here.
  // The ranks that its settings ask the program to start, or 0.
  std::function<int64_t(Settings&)> wanted_ranks;
  // All ranks call it together.
  std::function<TrainingResult(const Method&, Settings&, Watchdog&, Observer&)> run = train_or_resume;

  // ---- Its runs ----
  bool reads_pairs = false;  // Its data is pairs of images with their flow, and not images.
  Readout readout;
  SettingSpecs evaluation_settings = voter_settings();
  // Sets an evaluation up at the first checkpoint. It adds the run's own set if the user named none.
  std::function<Scorer(Evaluation&, const Checkpoint& first)> scorer = classification_scorer;
  // In place of the galleries of images. `data` is --data of `tacit report`, and may be empty.
  std::function<ReportPictures(const Session&, const Checkpoint& run, const SettingTexts& recorded,
                               const std::filesystem::path& data)>
      pictures;

  // ---- If `tacit train` may choose it ----
  std::function<void(Planning&)> plan;
  // Once the run's length is known.
  std::function<void(Planning&, int64_t steps, int64_t epochs)> fit_plan;
};

// All of its command's.
SettingSpecs command_settings(const Method& method);

}  // namespace tacit
