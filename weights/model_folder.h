// A Hugging Face model folder, of transformers or timm: a file of weights, and a config.json that describes them.
#pragma once

#include <filesystem>
#include <optional>

#include "run/observer.h"

namespace tacit {

// Nothing for any other path.
std::optional<std::filesystem::path> weights_in_model_folder(const std::filesystem::path& folder);

// Some variants have a plain ResNet's tensors and compute something else, which only the config beside `weights` tells.
// Throws InputError for those, and warns of other pixel statistics than ImageNet's.
void check_model_config(const std::filesystem::path& weights, Observer& observer);

}  // namespace tacit
