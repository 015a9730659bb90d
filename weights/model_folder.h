// A Hugging Face model folder, of transformers or timm: weights, and a config.json that describes them.
#pragma once

#include <array>
#include <filesystem>
#include <optional>

#include "weights/model_config.h"

namespace tacit {

// The first of these that a folder has holds its weights, or is the index of their shards.
inline constexpr std::array model_folder_weights{"model.safetensors", "pytorch_model.bin",
                                                 "model.safetensors.index.json", "pytorch_model.bin.index.json"};

// Nothing for any other path.
std::optional<std::filesystem::path> weights_in_model_folder(const std::filesystem::path& folder);

// Whether it has weights, and every shard of them.
bool has_all_weights(const std::filesystem::path& folder);

// Empty for a file of another name than a model folder's. `weights` itself need not exist. Throws InputError for a
// model that tacit lacks, as some have the tensors of a plain ResNet or ViT and compute something else.
ModelConfig read_model_config(const std::filesystem::path& weights);

}  // namespace tacit
