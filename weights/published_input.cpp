#include "weights/published_input.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "data/pixel_format.h"
#include "run/resize_options.h"

namespace tacit {
namespace {

// Each has a number for each channel, or one for all.
struct StatedStatistics {
  std::vector<double> mean, deviation;

  // As --pixel-statistics takes them.
  std::string text() const {
    const size_t channels = std::max(mean.size(), deviation.size());
    const auto all = [&](const std::vector<double>& numbers) {
      return fmt::format(
          "{}", fmt::join(numbers.size() == 1 ? std::vector(channels > 1 ? channels : 3, numbers[0]) : numbers, ","));
    };
    return all(mean) + "/" + all(deviation);
  }
};

constexpr std::string_view cannot_follow =
    "a way of preparing images that tacit lacks. To use the model with another, change that key in a copy of its "
    "folder.";

constexpr std::string_view processor_statistics_keys = "do_normalize do_rescale image_mean image_std rescale_factor";
constexpr std::string_view processor_geometry_keys =
    "crop_pct crop_size default_to_square do_center_crop do_resize feature_extractor_type image_processor_type "
    "resample "
    "size";
constexpr std::string_view harmless_processor_keys =
    "data_format device disable_grouping do_convert_rgb do_reduce_labels image_seq_length input_data_format pad_size "
    "processor_class reduce_labels return_tensors";

enum class UsualStatistics : uint8_t { imagenet, signed_range, clip };

StatedStatistics numbers_of(UsualStatistics usual) {
  if (usual == UsualStatistics::imagenet) return {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
  if (usual == UsualStatistics::signed_range) return {{0.5}, {0.5}};
  return {{0.48145466, 0.4578275, 0.40821073}, {0.26862954, 0.26130258, 0.27577711}};
}

std::vector<double> channels_in(const JsonConfig& config, const std::string& key, std::vector<double> fallback,
                                double least) {
  if (!config.has(key)) return fallback;
  const nlohmann::json& value = config.object()[key];
  const nlohmann::json numbers = value.is_array() ? value : nlohmann::json::array({value});
  const auto fits = [&](const nlohmann::json& number) {
    return number.is_number() && number >= least && number <= 1e3;
  };
  if (numbers.empty() || numbers.size() > max_bands || !std::all_of(numbers.begin(), numbers.end(), fits))
    config.refuse(key, "which must be a fitting number for each channel. Correct it.");
  return numbers;
}

StatedStatistics mean_and_std_in(const JsonConfig& config) {
  const StatedStatistics usual = numbers_of(UsualStatistics::imagenet);
  return {channels_in(config, "mean", usual.mean, -1e3), channels_in(config, "std", usual.deviation, 1e-3)};
}

std::string timm_filter(const JsonConfig& config) {
  std::string filter = config.text("interpolation", "bicubic");
  if (filter != "bicubic" && filter != "bilinear") config.refuse("interpolation", cannot_follow);
  return filter;
}

SettingTexts input_settings(ImageSize size, const std::string& statistics, ResizeOptions resize) {
  const bool whole = resize.stretched && resize.crop == 1;
  if (whole) resize = {.filter = resize.filter};  // So that --framing centre gives the usual crop.
  return {{"image-size", to_string(size)},
          {"pixel-statistics", statistics},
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
  UsualStatistics statistics;
};
constexpr int pillow_bilinear = 2, pillow_bicubic = 3;
constexpr std::array<ProcessorClass, 5> processor_classes{{
    {"ViT", pillow_bilinear, 224, true, false, UsualStatistics::signed_range},
    {"DeiT", pillow_bicubic, 256, true, true, UsualStatistics::signed_range},
    {"Bit", pillow_bicubic, 224, false, true, UsualStatistics::clip},
    {"CLIP", pillow_bicubic, 224, false, true, UsualStatistics::clip},
    {"ConvNext", pillow_bicubic, 384, false, false, UsualStatistics::signed_range},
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
std::string statistics_of_processor(const JsonConfig& processor, const StatedStatistics& usual) {
  StatedStatistics statistics{{0}, {1}};
  if (processor.flag("do_normalize", true)) {
    statistics = {channels_in(processor, "image_mean", usual.mean, -1e3),
                  channels_in(processor, "image_std", usual.deviation, 1e-3)};
  }
  const double white =
      255 * (processor.flag("do_rescale", true) ? processor.number("rescale_factor", 1. / 255, 1e-6, 1e3) : 1);
  if (std::abs(white - 1) < 1e-9) return statistics.text();
  for (double& mean : statistics.mean) mean /= white;
  for (double& deviation : statistics.deviation) deviation /= white;
  return statistics.text();
}

// Sets `stretched` if the image is resized to the whole of it, and not just its shorter side.
ImageSize resized_by_processor(const JsonConfig& processor, const ProcessorClass& usual, bool& stretched) {
  const JsonConfig edges = processor.within("size");
  if (edges.has("longest_edge")) processor.refuse("size", cannot_follow);
  stretched = edges.empty() ? processor.flag("default_to_square", usual.square) : !edges.has("shortest_edge");
  if (const auto shortest = edges.size("shortest_edge")) return *shortest;
  const ImageSize size = processor.size("size").value_or(ImageSize{usual.side, usual.side});
  stretched |= processor.has("size") && processor.object()["size"].is_array();
  return size;
}

}  // namespace

std::string statistics_in(const JsonConfig& config) { return mean_and_std_in(config).text(); }

SettingTexts input_of_timm(const JsonConfig& config) {
  const auto stated = [&](const char* key) { return config.has(key); };
  if (std::ranges::none_of(std::array{"input_size", "mean", "std", "interpolation", "crop_pct", "crop_mode"}, stated)) {
    return {};
  }
  const std::string mode = config.text("crop_mode", "center");
  if (mode != "center" && mode != "squash") config.refuse("crop_mode", cannot_follow);
  return input_settings(config.size("input_size").value_or(ImageSize{224, 224}), statistics_in(config),
                        {.filter = timm_filter(config) == "bicubic" ? ResizeFilter::bicubic : ResizeFilter::bilinear,
                         .crop = config.number("crop_pct", 0.875, 0.1, 1),
                         .stretched = mode == "squash"});
}

SettingTexts input_of_timm_training(const JsonConfig& arguments) {
  SettingTexts input;
  if (const auto size = arguments.size(arguments.has("input_size") ? "input_size" : "img_size")) {
    input["image-size"] = to_string(*size);
  }
  if (arguments.has("mean") || arguments.has("std")) input["pixel-statistics"] = statistics_in(arguments);
  std::string resize = arguments.option("crop_pct", "crop", 0.1, 1);
  if (!arguments.text("interpolation").empty()) resize += ",filter=" + timm_filter(arguments);
  if (!resize.empty()) input["resize-options"] = resize.substr(1);
  return input;
}

SettingTexts input_beside_timm(const JsonConfig& processor, const JsonConfig& pretrained) {
  if (processor.text("image_processor_type").starts_with("TimmWrapper")) return {};  // It repeats timm's.
  if (!processor.unknown_keys({processor_statistics_keys, harmless_processor_keys}).empty()) {
    return input_of_transformers(processor, "");
  }
  if (processor.unknown_keys({harmless_processor_keys}).empty()) return {};
  return {{"pixel-statistics", statistics_of_processor(processor, mean_and_std_in(pretrained))}};
}

SettingTexts input_of_transformers(const JsonConfig& processor, std::string_view model_type) {
  const ProcessorClass& usual = class_of_processor(processor, model_type);
  processor.require("do_resize", true, cannot_follow);
  processor.without({{"do_pad", false}, {"use_square_size", false}, {"do_flip_channel_order", false}}, cannot_follow)
      .require_known({processor_statistics_keys, processor_geometry_keys, harmless_processor_keys});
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
  return input_settings(size, statistics_of_processor(processor, numbers_of(usual.statistics)), resize);
}

}  // namespace tacit
