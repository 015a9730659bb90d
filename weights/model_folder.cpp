#include "weights/model_folder.h"

#include <algorithm>

#include "engine/error.h"
#include "weights/published_input.h"
#include "weights/shards.h"
#include "weights/timm_config.h"
#include "weights/transformers_config.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

// As a detector has. The config's other keys, and its way of preparing images, are not that ResNet's.
std::optional<ModelConfig> resnet_backbone_in(const JsonConfig& config) {
  const JsonConfig backbone = config.within("backbone_config");
  const auto names_resnet = [](const JsonConfig& part) {
    return part.has("backbone") && part.object()["backbone"].is_string() && is_plain_timm_resnet(part.text("backbone"));
  };
  if (backbone.text("model_type") == "resnet") return transformers_config(backbone);
  if (!names_resnet(backbone) && !names_resnet(config)) return std::nullopt;
  config.require("dilation", false, not_a_plain_resnet);
  for (const JsonConfig& part : {backbone, config.within("backbone_kwargs")}) {
    part.require("output_stride", 32, not_a_plain_resnet);
  }
  return ModelConfig{.whole = true};
}

}  // namespace

std::optional<fs::path> weights_in_model_folder(const fs::path& folder) {
  for (const char* name : model_folder_weights) {
    if (std::error_code absent; fs::exists(folder / name, absent)) return folder / name;
  }
  return std::nullopt;
}

bool has_all_weights(const fs::path& folder) try {
  const std::optional<fs::path> weights = weights_in_model_folder(folder);
  std::error_code absent;
  return weights && std::ranges::all_of(files_of_weights(*weights),
                                        [&](const fs::path& file) { return fs::exists(file, absent); });
} catch (const InputError&) {
  return false;
}

ModelConfig read_model_config(const fs::path& weights) {
  if (std::ranges::count(model_folder_weights, weights.filename()) == 0) return {};
  const JsonConfig config(weights.parent_path() / "config.json");
  const bool of_timm = config.has("architecture");
  if (const auto backbone = of_timm ? std::nullopt : resnet_backbone_in(config)) return *backbone;

  ModelConfig model = of_timm ? timm_config(config) : transformers_config(config);
  const JsonConfig processor(weights.parent_path() / "preprocessor_config.json");
  if (processor.empty()) return model;
  const SettingTexts input = of_timm ? input_beside_timm(processor, config.within("pretrained_cfg"))
                                     : input_of_transformers(processor, config.text("model_type"));
  for (const auto& [name, text] : input) model.input[name] = text;
  if (of_timm && !input.empty()) model.origin = "config.json, as preprocessor_config.json changes it";
  return model;
}

}  // namespace tacit
