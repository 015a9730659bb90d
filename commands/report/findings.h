// What there is to show of a run: its logs, its verdict and pictures of its features.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "methods/method.h"
#include "run/curves.h"

namespace tacit {

// What the run's network has already made of some images, so that the report need not run it on them again.
struct Seen {
  DatasetPtr images;
  Features features;                    // The trunk's, of any of `images`, from all ranks.
  std::vector<Prediction> predictions;  // Of any of `images`. Empty for a run without classes.
};

struct ReportRequest {
  std::filesystem::path run;
  // What to show it on. With neither, it is shown on its own images or pairs.
  Splits data;
  std::filesystem::path pairs;
  std::optional<Method> method;  // In place of the one that the run names.
  // Of the training images, with or without labels, and of the validation images. `val` needs no features.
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
  std::vector<Curve> curves;
  std::vector<HealthCheck> checks;
  Chance chance;
  int64_t training_images = 0;         // 0 if they are not at hand.
  std::vector<std::string> remarks;    // On what is left out.
  std::string map, neighbours, views;  // Sections of the page, as markup.
};

}  // namespace tacit
