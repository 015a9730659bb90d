// What there is to show of a run: its logs, its verdict and pictures of its features.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "commands/report/network.h"
#include "methods/method.h"
#include "run/curves.h"
#include "run/ladder_record.h"

namespace tacit {

struct ReportRequest {
  std::filesystem::path run;
  // What to show it on. With neither, it is shown on its own images or pairs.
  Splits data;
  std::filesystem::path pairs;
  std::optional<Method> method;  // In place of the one that the run names.
  // What is already computed, so that the network need not run again: of the training images, with or without labels,
  // and of the validation images, which need no features.
  std::optional<Seen> pool, val;
};

struct Findings {
  // Of the newest checkpoint. Where images are missing it leaves out the pictures, and says so. The session has one
  // rank. Throws InputError.
  Findings(const Session& session, const ReportRequest& request);

  bool pretrained() const { return !checkpoint.init.empty(); }

  std::filesystem::path run;
  Checkpoint checkpoint;
  Method method;
  Settings settings{SettingSpecs()};
  std::optional<LadderRecord> ladder;
  // It logged no steps and no checks, and needed none: a ladder, or a classifier that was fitted to stored features.
  bool fitted_at_once = false;
  std::vector<Curve> curves;  // The run's own or, in a ladder that has none, the kept rung's,
  int64_t curves_end = 0;     // up to this step.
  std::string curves_rung;    // That rung's name.
  std::vector<HealthCheck> checks;
  Chance chance;
  int64_t training_images = 0;       // 0 if they are not at hand.
  std::vector<std::string> remarks;  // On what is left out.
  // Sections of the page, as markup.
  std::string accuracy, map, doubts, neighbours, views;
};

}  // namespace tacit
