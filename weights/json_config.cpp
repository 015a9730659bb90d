#include "weights/json_config.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "engine/error.h"
#include "io/json.h"
#include "io/stored_array.h"

namespace tacit {
namespace {

constexpr size_t most_model_config_bytes = 16 << 20;  // It may name tens of thousands of classes.

nlohmann::json parse_object(std::string_view text, const std::string& file) try {
  nlohmann::json object = parse_json(text, file, true);
  if (!object.is_object()) refuse_damaged(file, "it is not a JSON object");
  return object;
} catch (const nlohmann::json::exception&) {
  refuse_damaged(file, "it is not a JSON object");
}

nlohmann::json read_object(const std::filesystem::path& path) {
  if (std::error_code absent; !std::filesystem::is_regular_file(path, absent)) return nlohmann::json::object();
  return parse_object(read_text_within(path, most_model_config_bytes), path.string());
}

}  // namespace

JsonConfig::JsonConfig(const std::filesystem::path& path) : JsonConfig(path.string(), read_object(path)) {}

JsonConfig JsonConfig::of_text(std::string_view text, const std::string& file) {
  return {file, parse_object(text, file)};
}

JsonConfig JsonConfig::within(const std::string& key) const {
  return {file_, has(key) && object_[key].is_object() ? object_[key] : nlohmann::json::object()};
}

std::string JsonConfig::text(const std::string& key, const std::string& fallback) const {
  if (!has(key)) return fallback;
  if (!object_[key].is_string()) refuse(key, "which must be text. Correct it.");
  return object_[key];
}

bool JsonConfig::flag(const std::string& key, bool fallback) const {
  if (!has(key)) return fallback;
  if (!object_[key].is_boolean()) refuse(key, "which must be true or false. Correct it.");
  return object_[key];
}

double JsonConfig::number(const std::string& key, double fallback, double least, double most) const {
  if (!has(key)) return fallback;
  if (object_[key].is_number() && object_[key] >= least && object_[key] <= most) return object_[key];
  refuse(key, fmt::format("and tacit takes only a number from {} to {} there.", least, most));
}

std::optional<ImageSize> JsonConfig::size(const std::string& key) const {
  if (!has(key)) return std::nullopt;
  const nlohmann::json& value = object_[key];
  const auto side = [&](const nlohmann::json& pixels) {
    if (pixels.is_number_integer() && pixels >= 1 && pixels <= 4096) return pixels.get<int>();
    refuse(key, "and tacit takes only a height and a width from 1 to 4096 there.");
  };
  if (value.contains("height") && value.contains("width"))
    return ImageSize{side(value["height"]), side(value["width"])};
  if (value.is_array() && (value.size() == 2 || value.size() == 3)) {
    return ImageSize{side(value[value.size() - 2]), side(value.back())};
  }
  return ImageSize{side(value), side(value)};
}

std::string JsonConfig::option(const std::string& key, std::string_view ours, double least, double most) const {
  return has(key) ? fmt::format(",{}={}", ours, number(key, 0, least, most)) : "";
}

std::string JsonConfig::quote(const std::string& key) const {
  const std::string value = object_.value(key, nlohmann::json()).dump(-1, ' ', true);
  return fmt::format("{} has \"{}\": {}", file_, printable(key), printable(value));
}

void JsonConfig::refuse(const std::string& key, std::string_view reason) const {
  throw InputError(fmt::format("{}, {}", quote(key), reason));
}

void JsonConfig::require(const std::string& key, const nlohmann::json& usual, std::string_view reason) const {
  if (has(key) && object_[key] != usual) refuse(key, reason);
}

JsonConfig JsonConfig::without(const nlohmann::json& usual, std::string_view reason) const {
  JsonConfig rest = *this;
  for (const auto& [key, value] : usual.items()) {
    require(key, value, reason);
    rest.object_.erase(key);
  }
  return rest;
}

std::vector<std::string> JsonConfig::unknown_keys(KeyLists known) const {
  const std::string all = fmt::format(" {} ", fmt::join(known, " "));
  std::vector<std::string> unknown;
  for (const auto& [key, value] : object_.items()) {
    const bool listed = key.find(' ') == key.npos && all.find(" " + key + " ") != all.npos;
    if (!listed && !value.is_null() && !key.starts_with('_')) unknown.push_back(key);
  }
  return unknown;
}

void JsonConfig::require_known(KeyLists known) const {
  const std::vector<std::string> unknown = unknown_keys(known);
  if (unknown.empty()) return;
  refuse(unknown.front(),
         "a key that tacit does not know. If the features do not depend on it, remove it in a copy of the model.");
}

void read_channels(ModelConfig& model, const JsonConfig& config, const std::string& key) {
  if (!config.has(key)) return;
  model.channels = static_cast<int>(config.number(key, 3, 1, 4096));
  model.channels_origin = config.quote(key);
}

}  // namespace tacit
