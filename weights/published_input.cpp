#include "weights/published_input.h"

#include <algorithm>
#include <array>

#include "run/model_spec.h"

namespace tacit {
namespace {

using Channels = std::array<double, 3>;

constexpr std::string_view cannot_follow =
    "a way of preparing images that tacit lacks. To use the model with another, change that key in a copy of its "
    "folder.";

constexpr PixelStatistics imagenet_statistics{{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
constexpr PixelStatistics signed_statistics{{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}};
constexpr PixelStatistics clip_statistics{{0.48145466, 0.4578275, 0.40821073}, {0.26862954, 0.26130258, 0.27577711}};

// One number stands for all three.
Channels channels_in(const JsonConfig& config, const std::string& key, const Channels& fallback, double least) {
  if (!config.has(key)) return fallback;
  const nlohmann::json& value = config.object()[key];
  Channels channels{};
  for (size_t c = 0; c < 3; ++c) {
    const nlohmann::json& number = value.is_array() && value.size() == 3 ? value[c] : value;
    if (!number.is_number() || number < least || number > 1e3) {
      config.refuse(key, "which must be a fitting number for each of red, green and blue. Correct it.");
    }
    channels[c] = number;
  }
  return channels;
}

SettingTexts input_settings(ImageSize size, const PixelStatistics& statistics, ResizeOptions resize) {
  const bool whole = resize.stretched && resize.crop == 1;
  if (whole) resize = {.filter = resize.filter};  // So that --framing centre gives the usual crop.
  return {{"image-size", to_string(size)},
          {"pixel-statistics", to_text(statistics)},
          {"framing", whole ? "whole" : "centre"},
          {"resize-options", resize.text()}};
}

// What one of transformers' image processors does where its file is silent.
struct ProcessorClass {
  std::string_view name;
  int resample;  // Pillow's number for the filter.
  int side;
  bool square;  // A lone number is both sides, and not the shorter.
  bool crops;
  PixelStatistics statistics;
};
constexpr int pillow_bilinear = 2, pillow_bicubic = 3;
constexpr std::array<ProcessorClass, 5> processor_classes{{
    {"ViT", pillow_bilinear, 224, true, false, signed_statistics},
    {"DeiT", pillow_bicubic, 256, true, true, signed_statistics},
    {"Bit", pillow_bicubic, 224, false, true, clip_statistics},
    {"CLIP", pillow_bicubic, 224, false, true, clip_statistics},
    {"ConvNext", pillow_bicubic, 384, false, false, signed_statistics},
}};

const ProcessorClass& class_of_processor(const JsonConfig& processor, std::string_view model_type) {
  const std::string key = processor.has("image_processor_type") ? "image_processor_type" : "feature_extractor_type";
  const std::string type = processor.text(key, model_type == "vit"                ? "ViT"
                                               : model_type.starts_with("dinov2") ? "Bit"
                                                                                  : "ConvNext");
  const std::string name = type.substr(0, std::min(type.find("ImageProcessor"), type.find("FeatureExtractor")));
  const auto* found = std::ranges::find(processor_classes, name, &ProcessorClass::name);
  if (found == processor_classes.end()) processor.refuse(key, cannot_follow);
  return *found;
}

// The processor multiplies a level by its own factor, and tacit by 1 / 255.
PixelStatistics statistics_of_processor(const JsonConfig& processor, const PixelStatistics& usual) {
  PixelStatistics statistics{{0, 0, 0}, {1, 1, 1}};
  if (processor.flag("do_normalize", true)) {
    statistics = {channels_in(processor, "image_mean", usual.mean, -1e3),
                  channels_in(processor, "image_std", usual.deviation, 1e-3)};
  }
  const double white =
      255 * (processor.flag("do_rescale", true) ? processor.number("rescale_factor", 1. / 255, 1e-6, 1e3) : 1);
  if (std::abs(white - 1) < 1e-9) return statistics;
  for (size_t c = 0; c < 3; ++c) statistics.mean[c] /= white, statistics.deviation[c] /= white;
  return statistics;
}

// Sets `stretched` if the image is resized to the whole of it, and not just its shorter side.
ImageSize resized_by_processor(const JsonConfig& processor, const ProcessorClass& usual, bool& stretched) {
  const JsonConfig edges = processor.within("size");
  if (edges.has("longest_edge")) processor.refuse("size", cannot_follow);
  stretched = edges.empty() ? usual.square : !edges.has("shortest_edge");
  if (const auto shortest = edges.size("shortest_edge")) return *shortest;
  const ImageSize size = processor.size("size").value_or(ImageSize{usual.side, usual.side});
  stretched |= processor.has("size") && processor.object()["size"].is_array();
  return size;
}

}  // namespace

SettingTexts input_of_timm(const JsonConfig& config) {
  const std::string filter = config.text("interpolation", "bicubic"), mode = config.text("crop_mode", "center");
  if (filter != "bicubic" && filter != "bilinear") config.refuse("interpolation", cannot_follow);
  if (mode != "center" && mode != "squash") config.refuse("crop_mode", cannot_follow);
  return input_settings(config.size("input_size").value_or(ImageSize{224, 224}),
                        {channels_in(config, "mean", imagenet_statistics.mean, -1e3),
                         channels_in(config, "std", imagenet_statistics.deviation, 1e-3)},
                        {.filter = filter == "bicubic" ? ResizeFilter::bicubic : ResizeFilter::bilinear,
                         .crop = config.number("crop_pct", 0.875, 0.1, 1),
                         .stretched = mode == "squash"});
}

SettingTexts input_of_transformers(const JsonConfig& processor, std::string_view model_type) {
  const ProcessorClass& usual = class_of_processor(processor, model_type);
  processor.require("do_resize", true, cannot_follow);
  processor.require("do_pad", false, cannot_follow);
  const double resample = processor.number("resample", usual.resample, 0, 5);
  if (resample != pillow_bilinear && resample != pillow_bicubic) processor.refuse("resample", cannot_follow);
  ResizeOptions resize{.filter = resample == pillow_bicubic ? ResizeFilter::bicubic : ResizeFilter::bilinear,
                       .crop = 1,
                       .rounds_down = true};

  ImageSize size = resized_by_processor(processor, usual, resize.stretched);
  if (usual.name == "ConvNext") {  // Its size is the crop's, and from 384 pixels it stretches the whole image.
    if (resize.stretched) processor.refuse("size", cannot_follow);
    processor.require("do_center_crop", false, cannot_follow);
    resize.stretched = size.height >= 384;
    if (!resize.stretched) resize.crop = processor.number("crop_pct", 224. / 256, 0.1, 1);
  } else if (processor.flag("do_center_crop", usual.crops)) {
    const ImageSize kept = processor.size("crop_size").value_or(ImageSize{224, 224});
    resize.crop = static_cast<double>(kept.height) / size.height;
    if (kept.height * size.width != kept.width * size.height || resize.crop > 1 || resize.crop < 0.1) {
      processor.refuse("crop_size", cannot_follow);
    }
    size = kept;
  } else if (!resize.stretched) {  // Each image would keep a shape of its own.
    processor.refuse("size", cannot_follow);
  }
  return input_settings(size, statistics_of_processor(processor, usual.statistics), resize);
}

}  // namespace tacit
