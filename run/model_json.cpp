// A model's description as a checkpoint holds it. docs/formats.md has the keys.
#include <algorithm>
#include <array>

#include "io/json.h"
#include "io/stored_array.h"
#include "run/model_spec.h"

namespace tacit {
namespace {

constexpr std::array<std::string_view, 4> output_names{"trunk", "head", "logits", "pixels"};
constexpr std::array<std::string_view, 3> layer_names{"linear", "batch_norm", "logits"};

constexpr std::array<std::string_view, 2> framing_names{"centre", "whole"}, stem_names{"large", "small"};

// Both throw std::out_of_range.
template <class Enum>
Enum enum_named(const auto& names, const nlohmann::json& name) {
  const auto found = std::ranges::find(names, name.get<std::string>());
  if (found == names.end()) throw std::out_of_range(name.dump());
  return static_cast<Enum>(found - names.begin());
}

template <class Number>
Number number_within(const nlohmann::json& number, double least, double most) {
  if (const auto value = number.get<double>(); value >= least && value <= most) return static_cast<Number>(value);
  throw std::out_of_range(number.dump());
}

Json json_of_head(const Head& head) {
  Json layers = Json::array();
  for (const HeadLayer& layer : head.layers) {
    Json& json =
        layers.emplace_back(Json{{"layer", layer_names[static_cast<size_t>(layer.kind)]}, {"name", layer.name}});
    if (layer.kind != HeadLayer::Kind::batch_norm) json["width"] = layer.width;
    json["relu"] = layer.relu;
    if (layer.gelu) json["gelu"] = true;
    if (layer.bare) json["bare"] = true;
  }
  return layers;
}

Head head_of_json(const nlohmann::json& layers) {
  Head head;
  for (const nlohmann::json& json : layers) {
    const auto kind = enum_named<HeadLayer::Kind>(layer_names, json.at("layer"));
    const int64_t width =
        kind == HeadLayer::Kind::batch_norm ? 0 : number_within<int64_t>(json.at("width"), 1, INT32_MAX);
    HeadLayer& layer = head.layers.emplace_back(HeadLayer{kind, json.at("name"), width, json.at("relu")});
    layer.gelu = json.value("gelu", false);
    layer.bare = json.value("bare", false);
  }
  return head;
}

ResizeOptions resize_of_json(const nlohmann::json& input) try {
  return ResizeOptions().with(input.value("resize_options", ""));
} catch (const InputError&) {
  throw std::out_of_range(input.at("resize_options").dump());
}

PixelFormat pixels_of_json(const nlohmann::json& input) {
  const std::string bands = input.value("bands", "rgb"), ranges = input.value("pixel_range", full_range_text);
  try {
    PixelFormat format = parse_bands(bands, 0, "");
    format.ranges = parse_ranges(ranges, static_cast<int>(format.bands.size()), "");
    return format;
  } catch (const InputError&) {
    throw std::out_of_range(bands + " in the range " + ranges);
  }
}

}  // namespace

std::string ModelSpec::to_json() const {
  Json json{{"arch", arch}};
  if (has_trunk()) {
    json["width"] = width;
    if (settings().contains("stem")) json["stem"] = small_stem ? "small" : "large";
    if (!arch_options.empty()) json["arch_options"] = arch_options;
  } else {
    json["widths"] = widths;
  }
  json["input"] = {{"size", {image_size.height, image_size.width}},
                   {"statistics", statistics_name},
                   {"mean", pixel_statistics.mean},
                   {"std", pixel_statistics.deviation},
                   {"framing", whole_image ? "whole" : "centre"}};
  if (!resize.is_default()) json["input"]["resize_options"] = resize.text();
  if (!pixels.is_picture()) json["input"]["bands"] = bands_text(pixels);
  if (full_range || !pixels.ranges.empty()) json["input"]["pixel_range"] = ranges_text(pixels.ranges);
  json["head"] = json_of_head(head);
  json["predictor"] = json_of_head(predictor);
  json["classifier"] = json_of_head(classifier);
  json["output"] = output_names[static_cast<size_t>(output)];
  return json_text(json);
}

ModelSpec ModelSpec::from_json(const std::string& text, const std::string& file) try {
  const nlohmann::json json = parse_json(text, file);
  const nlohmann::json& input = json.at("input");
  const auto side = [&](size_t axis) { return number_within<int>(input.at("size").at(axis), 1, 4096); };
  ModelSpec model{.arch = json.at("arch"),
                  .image_size = {side(0), side(1)},
                  .statistics_name = input.at("statistics"),
                  .pixel_statistics = {input.at("mean"), input.at("std")},
                  .whole_image = enum_named<bool>(framing_names, input.at("framing")),
                  .pixels = pixels_of_json(input),
                  .full_range = input.value("pixel_range", "") == full_range_text,
                  .head = head_of_json(json.at("head")),
                  .predictor = head_of_json(json.at("predictor")),
                  .classifier = head_of_json(json.at("classifier")),
                  .output = enum_named<Output>(output_names, json.at("output"))};
  for (const char* key : {"mean", "std"}) {
    if (std::ssize(input.at(key)) != model.channels()) throw std::out_of_range(input.at(key).dump());
  }
  for (const nlohmann::json& deviation : input.at("std")) number_within<double>(deviation, 1e-9, 1e9);
  if (model.has_trunk()) {
    model.width = number_within<double>(json.at("width"), 0.01, 64);
    model.arch_options = json.value("arch_options", "");
    if (model.arch_options.empty() || json.contains("stem")) {
      model.small_stem = enum_named<bool>(stem_names, json.at("stem"));
    }
    model.resize = resize_of_json(input);
  } else {
    for (const nlohmann::json& width : json.at("widths"))
      model.widths.push_back(number_within<int64_t>(width, 1, 4096));
  }
  return model;
} catch (const nlohmann::json::exception&) {
  refuse_damaged(file, "its description of the model is not whole");
} catch (const std::out_of_range& value) {
  refuse_damaged(file, "its description of the model cannot have " + printable(value.what()));
}

}  // namespace tacit
