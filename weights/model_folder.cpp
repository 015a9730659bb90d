#include "weights/model_folder.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "engine/error.h"
#include "io/json.h"
#include "io/stored_array.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr std::array weights_names{"model.safetensors", "pytorch_model.bin"};

constexpr size_t most_model_config_bytes = 16 << 20;  // It may name tens of thousands of classes.

// Empty if there is none.
json read_object(const fs::path& path) try {
  if (std::error_code absent; !fs::is_regular_file(path, absent)) return json::object();
  json object = parse_json(read_text_within(path, most_model_config_bytes), path.string(), true);
  if (!object.is_object()) refuse_damaged(path.string(), "it is not a JSON object");
  return object;
} catch (const json::exception&) {
  refuse_damaged(path.string(), "it is not a JSON object");
}

bool differs(const json& object, const char* key, const json& usual) {
  return object.is_object() && object.contains(key) && object[key] != usual;
}

// timm's "resnet50" and "tv_resnet50", and not its "resnetblur50" or "resnet50d".
bool is_plain_resnet(const json& architecture) {
  const std::string name = architecture.is_string() ? architecture.get<std::string>() : "";
  return name.substr(0, name.find_last_not_of("0123456789") + 1).ends_with("resnet");
}

}  // namespace

std::optional<fs::path> weights_in_model_folder(const fs::path& folder) {
  for (const char* name : weights_names) {
    if (std::error_code absent; fs::exists(folder / name, absent)) return folder / name;
  }
  return std::nullopt;
}

void check_model_config(const fs::path& weights, Observer& observer) {
  if (std::ranges::count(weights_names, weights.filename()) == 0) return;
  const fs::path path = weights.parent_path() / "config.json";
  const json config = read_object(path);
  const auto refuse = [&](const char* key) {
    throw InputError(fmt::format("{} has \"{}\": {}, which is not torchvision's ResNet. Use a plain one.",
                                 path.string(), key,
                                 config[key].is_structured() ? "..." : printable(config[key].dump())));
  };
  if (config.contains("architecture") && !is_plain_resnet(config["architecture"])) refuse("architecture");
  if (differs(config, "hidden_act", "relu")) refuse("hidden_act");
  for (const char* key : {"downsample_in_first_stage", "downsample_in_bottleneck"}) {
    if (differs(config, key, false)) refuse(key);
  }

  const json mean{0.485, 0.456, 0.406}, deviation{0.229, 0.224, 0.225};
  const json& timm = config.contains("pretrained_cfg") ? config["pretrained_cfg"] : config;
  const json processor = read_object(weights.parent_path() / "preprocessor_config.json");
  if (differs(timm, "mean", mean) || differs(timm, "std", deviation) || differs(processor, "image_mean", mean) ||
      differs(processor, "image_std", deviation)) {
    observer.warn(fmt::format("{} expects another mean and deviation than ImageNet's. Check --pixel-statistics.",
                              weights.string()));
  }
}

}  // namespace tacit
