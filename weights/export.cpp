#include "weights/export.h"

#include <fmt/core.h>

#include "engine/error.h"
#include "io/json.h"
#include "weights/foreign_network.h"
#include "weights/traced_trunk.h"

namespace tacit {
namespace {

std::string levels_in_words(const PixelFormat& format) {
  if (format.is_picture() && format.ranges.empty()) return "Feed (RGB / 255 - mean) / std";
  return fmt::format(
      "{}Before the resize, a level is a sample of 8 bits over 255, or for a deeper one {}, and 0 where there is no "
      "data. Feed (level - mean) / std",
      format.is_picture()        ? "Use RGB. "
      : format.band_count() == 1 ? "Use the one of bands, counted from 1, three times. "
                                 : "Use bands, counted from 1, in their order. ",
      format.ranges.empty() ? "its share of the most that its file can hold"
                            : "(sample - low) / (high - low) by pixel_range, clamped to 0 ... 1");
}

std::string steps_in_words(const ViewRecipe& view) {
  const auto* crop = std::get_if<CenterCrop>(&view.crop);
  const std::string_view part = crop == nullptr ? "the whole image"
                                : crop->stretched
                                    ? "the centred box that has crop_fraction of each side"
                                    : "the largest centred box of size's shape, times crop_fraction on each side";
  return fmt::format("Take {}. Resize it to size (height, width), {} with antialiasing. {}, channels first.", part,
                     view.filter == ResizeFilter::bicubic ? "bicubically" : "bilinearly", levels_in_words(view.pixels));
}

// Numbers and lists are JSON.
std::map<std::string, std::string> input_conventions(const Model& model) {
  const ViewRecipe view = model.centre_view();
  const auto* crop = std::get_if<CenterCrop>(&view.crop);
  std::map<std::string, std::string> conventions{
      {"input.size", json_text({view.size.height, view.size.width})},
      {"input.crop_fraction", json_text(crop ? Json(crop->fraction) : Json())},
      {"input.filter", view.filter == ResizeFilter::bicubic ? "bicubic" : "bilinear"},
      {"input.mean", json_text(model.pixel_statistics.mean)},
      {"input.std", json_text(model.pixel_statistics.deviation)},
      {"input.steps", steps_in_words(view)}};
  Json bands, ranges, float_ranges;
  for (const int band : model.pixels.bands) bands.push_back(band + 1);
  for (const PixelRange& range : model.pixels.ranges) {
    ranges.push_back(Json::array({range.low, range.high}));
    float_ranges.push_back(Json::array({range.float_low, range.float_high}));
  }
  if (!bands.empty()) conventions["input.bands"] = json_text(bands);
  if (!ranges.empty()) conventions["input.pixel_range"] = json_text(ranges);
  if (float_ranges != ranges) conventions["input.pixel_range_of_floats"] = json_text(float_ranges);
  return conventions;
}

// In a checkpoint's tensors.
auto& network_tensor(auto& tensors, const std::string& name, const Shape& shape) {
  const auto found = tensors.find("encoder." + name);
  if (found != tensors.end() && found->second.shape == shape) return found->second;
  throw InputError(fmt::format("--load has no encoder.{} of shape {}. Name another run.", name, to_string(shape)));
}

}  // namespace

Safetensors exported_trunk(const Model& model, NamedArrays tensors) {
  Safetensors trunk{.metadata = input_conventions(model)};
  trunk.metadata["format"] = "pt";  // Hugging Face's loaders ask for it.
  for (const auto& [name, text] : model.settings()) trunk.metadata["setting." + name] = text;
  for (const auto& [name, shape] : TracedTrunk(model).tensors()) {
    trunk.tensors[name] = in_fp32(std::move(network_tensor(tensors, name, shape)));
  }
  return trunk;
}

NamedArrays exported_head(const Model& model, const Head& head, const NamedArrays& tensors) {
  NamedArrays exported;
  int64_t width = model.feature_width();
  for (const HeadLayer& layer : head.layers) {
    const auto take = [&](const char* name, const Shape& shape) {
      exported[layer.name + name] = in_fp32(network_tensor(tensors, layer.name + name, shape));
    };
    if (layer.kind == HeadLayer::Kind::batch_norm) {
      for (const char* name : {".running_mean", ".running_var"}) take(name, {width});
      if (!layer.bare) take(".weight", {width});
    } else {
      take(".weight", {layer.width, width});
      width = layer.width;
    }
    if (!layer.bare) take(".bias", {width});
  }
  return exported;
}

}  // namespace tacit
