// A Hugging Face model folder, of transformers or timm: a file of weights, and a config.json that describes them.
#pragma once

#include <filesystem>
#include <optional>

#include "data/image.h"
#include "run/settings.h"

namespace tacit {

// Nothing for any other path.
std::optional<std::filesystem::path> weights_in_model_folder(const std::filesystem::path& folder);

// What the files beside the weights tell, and the tensors cannot.
struct ModelConfig {
  std::string library;       // "timm" or "transformers", if they describe a ViT.
  std::string arch_options;  // Those of a ViT that they state.
  ImageSize made_for;        // The images that a ViT's positions are stored for, or zeros.
  SettingTexts input;        // Empty if they do not say how to prepare an image.
};

// Empty for a file of another name than a model folder's. `weights` itself need not exist. Throws InputError for a
// model that tacit lacks, as some have the tensors of a plain ResNet or ViT and compute something else.
ModelConfig read_model_config(const std::filesystem::path& weights);

}  // namespace tacit
