#include "weights/json_config.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/error.h"
#include "io/json.h"
#include "io/stored_array.h"

namespace tacit {
namespace {

constexpr size_t most_model_config_bytes = 16 << 20;  // It may name tens of thousands of classes.

nlohmann::json read_object(const std::filesystem::path& path) try {
  if (std::error_code absent; !std::filesystem::is_regular_file(path, absent)) return nlohmann::json::object();
  nlohmann::json object = parse_json(read_text_within(path, most_model_config_bytes), path.string(), true);
  if (!object.is_object()) refuse_damaged(path.string(), "it is not a JSON object");
  return object;
} catch (const nlohmann::json::exception&) {
  refuse_damaged(path.string(), "it is not a JSON object");
}

}  // namespace

JsonConfig::JsonConfig(const std::filesystem::path& path) : JsonConfig(path.string(), read_object(path)) {}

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
  if (value.is_array() && (value.size() == 2 || (value.size() == 3 && value[0] == 3))) {
    return ImageSize{side(value[value.size() - 2]), side(value.back())};
  }
  return ImageSize{side(value), side(value)};
}

void JsonConfig::refuse(const std::string& key, std::string_view reason) const {
  const std::string value = object_.value(key, nlohmann::json()).dump(-1, ' ', true);
  throw InputError(fmt::format("{} has \"{}\": {}, {}", file_, printable(key), printable(value), reason));
}

void JsonConfig::require(const std::string& key, const nlohmann::json& usual, std::string_view reason) const {
  if (has(key) && object_[key] != usual) refuse(key, reason);
}

}  // namespace tacit
