#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "commands/command.h"
#include "data/sources/image_list.h"

namespace tacit {

Command predict_command();

struct PredictResult {
  struct Row {
    std::string path, name;  // Of the image and of its class.
    double confidence;
  };

  std::string csv() const;

  std::vector<Row> rows;
  int64_t skipped = 0;
  std::filesystem::path out;  // Empty without --out.
  // Both are empty without --probabilities.
  std::vector<std::string> classes;
  std::vector<std::vector<double>> probabilities;  // [rows, classes]
};
// `images` takes the place of --data.
PredictResult run_predict(Settings& settings, Communicator& world, Observer& observer,
                          const std::vector<ListedImage>& images = {});

}  // namespace tacit
