// What a checkpoint says of its model: all that is needed, beside the tensors, to use it.
#pragma once

#include <string>
#include <vector>

#include "data/image.h"
#include "engine/ops.h"
#include "models/heads.h"
#include "models/trunk.h"
#include "run/pixel_settings.h"
#include "run/resize_options.h"
#include "run/settings.h"

namespace tacit {

// --arch, --arch-options, --width, --stem, --image-size, --pixel-statistics, --framing, --resize-options, --bands and
// --pixel-range.
SettingSpecs model_settings();
SettingSpec statistics_setting();

struct ModelSpec {
  struct Defaults {
    std::string arch = "resnet50";
    double width = 1;
    ImageSize image_size{224, 224};
    std::string pixel_statistics = "imagenet";
    std::string framing = "centre";
  };

  // What the run is scored by.
  enum class Output : uint8_t {
    trunk,   // Its pooled features.
    head,    // The outputs of `head`.
    logits,  // Those of `classifier`.
    pixels,  // A feature for every pixel. Such a network has no trunk, and `widths` says what it is.
  };

  // Each gives a trunk and its input, without heads. They throw InputError.
  static ModelSpec resolve(Settings& settings, const Defaults& defaults);
  static ModelSpec of_settings(const SettingTexts& recorded);
  // Throws InputError, naming `file`.
  static ModelSpec from_json(const std::string& text, const std::string& file);

  std::string to_json() const;
  // The flags that would choose this network and its input.
  SettingTexts settings() const;
  std::string description() const;
  bool has_trunk() const { return output != Output::pixels; }
  int channels() const { return channels_for(pixels); }  // Of the trunk's input.
  TrunkOptions trunk_options(bool parity = false) const;

  std::string arch;
  std::string arch_options;  // `Trunk::details`, which only some families have.
  double width = 1;
  bool small_stem = false;
  std::vector<int64_t> widths;

  ImageSize image_size;
  std::string statistics_name;  // As --pixel-statistics has it.
  PixelStatistics pixel_statistics{};
  bool whole_image = false;  // Outside training it is stretched to fit, and not cropped.
  ResizeOptions resize;
  PixelFormat pixels;
  // Without ranges: deep images span all that their files can hold. Otherwise the model has yet to meet one.
  bool full_range = false;

  Head head;        // On the trunk's features: the projection that the loss saw.
  Head predictor;   // On the head's outputs.
  Head classifier;  // On the trunk's features.
  Output output = Output::trunk;
};

// Makes what the settings of its input and --arch-options give the model's. Returns whether any was given. With other
// bands, its weights need `take_input_of`. Throws InputError.
bool override_input(ModelSpec& model, Settings& settings);

// The part of that which --bands, --pixel-range and --pixel-statistics say. The statistics of a model that gains or
// loses channels repeat in turn.
void resolve_pixels(ModelSpec& model, Settings& settings);

// Of a model that has weights: its options, and then any that --arch-options gives. Throws InputError for one that
// would make it a network with other tensors.
std::string corrected_arch_options(const ModelSpec& model, Settings& settings);

// As --pixel-statistics takes them: by their name, if they have one.
std::string to_text(const PixelStatistics& statistics);

// Throws InputError if the model has none.
void require_trunk(const ModelSpec& model);

// The setting's "N" or "HxW". Throws InputError.
ImageSize resolve_size(Settings& settings, const std::string& name, ImageSize fallback);

// Thumbnails: a strided stem would leave too little of them, and they have no margin to crop.
bool is_small(ImageSize size);

}  // namespace tacit
