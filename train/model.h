// A trunk with its input conventions: all that is needed, beside the weights, to turn an image into features.
#pragma once

#include "data/dataset.h"
#include "data/view.h"
#include "engine/ops.h"
#include "models/trunk.h"
#include "train/settings/settings.h"

namespace tacit {

// --arch, --width, --stem, --image-size, --pixel-statistics and --framing.
SettingSpecs model_settings();

struct Model {
  struct Defaults {
    std::string arch = "resnet50";
    double width = 1;
    ImageSize image_size{224, 224};
    std::string pixel_statistics = "imagenet";
    std::string framing = "centre";
  };

  // Both throw InputError.
  static Model resolve(Settings& settings, const Defaults& defaults);
  static Model recorded_in(const SettingTexts& checkpoint_settings);

  // 8-bit images -> pooled features.
  Tensor features(const Scope& scope, const Tensor& images) const;
  int64_t feature_width() const { return trunk.feature_width(); }
  // How an image is shown to the model outside training.
  ViewRecipe centre_view() const;

  Trunk trunk;
  ImageSize image_size;
  PixelStatistics pixel_statistics;
  std::string description;
  bool whole_image = false;        // Outside training it is stretched to fit, and not cropped.
  bool frozen_statistics = false;  // Training normalises by the trunk's running statistics, and leaves them alone.
};

// Whether --adapt is gentle. Without it, training is as from scratch.
bool adapts_gently(Settings& settings);

// The setting's "N" or "HxW". Throws InputError.
ImageSize resolve_size(Settings& settings, const std::string& name, ImageSize fallback);

// Throws InputError for the settings of a dense run, which has no trunk.
void require_trunk(const SettingTexts& weights_settings);

// Thumbnails: a strided stem would leave too little of them, and they have no margin to crop.
bool is_small(ImageSize size);

// Small images keep their size. Larger ones are seen at 224 pixels, or less where they would be enlarged.
ImageSize image_size_for(const Dataset& data);

}  // namespace tacit
