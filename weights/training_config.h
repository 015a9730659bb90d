// What a training program saved of its own settings, in a checkpoint or beside it.
#pragma once

#include <filesystem>

#include "io/safetensors.h"
#include "weights/model_config.h"

namespace tacit {

// It knows timm's train.py, solo-learn and lightly-train, and Lightning's hyper-parameters. Most of their settings
// concern the training alone, so keys that it does not know are passed over. `contents` are those of `file`. Throws
// InputError for a network that tacit lacks.
ModelConfig read_training_config(const Safetensors& contents, const std::filesystem::path& file);

}  // namespace tacit
