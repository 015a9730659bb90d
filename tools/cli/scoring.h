// What the commands that score a network or use it share.
#pragma once

#include <optional>

#include "tools/cli/command.h"
#include "train/method.h"
#include "train/storage/checkpoint.h"

namespace tacit::cli {

using Images = std::shared_ptr<const Dataset>;

// A command's `own` settings, between an Embedder's and those of the device, the loader, the ranks and --json.
SettingSpecs inference_settings(const SettingSpecs& own);
// --labeled, --top-k and --use-pred, for runs that classify by a vote.
SettingSpecs voter_settings();

// All ranks call these together, and they throw InputError on all.
// `what` names the path in a message, as "--val" does.
Splits open_images(const std::filesystem::path& path, const std::string& what, Settings& settings, Communicator& world,
                   Observer& observer);
// The same, with the images that are in neither split.
Splits open_all_images(const std::filesystem::path& path, const std::string& what, Settings& settings,
                       Communicator& world, Observer& observer);
// The training split of --labeled; null without that flag.
Images open_voters(Settings& settings, Communicator& world, Observer& observer);

// The images that the run in --load was trained and scored on. They are opened only if they are asked for.
class OwnImages {
 public:
  // The run's way to compare them, --use-pred, becomes the default.
  OwnImages(Settings& settings, const Checkpoint& run, Communicator& world);

  Images voters();
  // The validation images or, without any, the labelled training images.
  Images scored();

 private:
  const Recipe& recipe(std::string_view remedy);

  Communicator& world_;
  std::optional<Method> method_;
  SettingTexts recorded_;
  std::optional<Recipe> recipe_;
};

// As many as single precision holds of a cosine or a chance.
inline double six_decimals(double value) { return std::round(1e6 * value) / 1e6; }

}  // namespace tacit::cli
