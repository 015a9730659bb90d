// What a run recorded beside its weights: its settings, and where its images are.
#pragma once

#include <filesystem>
#include <optional>

#include "methods/method.h"

namespace tacit {

// The checkpoint's settings, and from the config.json beside it, if there is one, the paths of its data and the flags
// of its scoring. `load` is the folder or the file. All ranks call it together.
SettingTexts recorded_settings(const Trainable& method, const std::filesystem::path& load, const Checkpoint& run,
                               Communicator& world);

// The run that --load names. All ranks use it together, and its errors are InputError on all.
class RecordedRun {
 public:
  // The run's way to compare images, --use-pred, becomes the default.
  RecordedRun(Settings& settings, const Checkpoint& run, Communicator& world);

  const Method& method() const { return method_; }
  const SettingTexts& settings() const { return recorded_; }

  // Its images are opened only if they are asked for.
  DatasetPtr voters();
  // The validation images or, without any, the labelled training images.
  DatasetPtr scored();

 private:
  const Recipe& recipe(std::string_view remedy);

  Communicator& world_;
  Method method_;
  SettingTexts recorded_;
  std::optional<Recipe> recipe_;
};

}  // namespace tacit
