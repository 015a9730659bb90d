// How a model's publisher prepares an image for it, as --image-size, --pixel-statistics, --framing and
// --resize-options.
#pragma once

#include "run/settings.h"
#include "weights/json_config.h"

namespace tacit {

// Both throw InputError for steps that tacit cannot follow.

// From timm's "pretrained_cfg".
SettingTexts input_of_timm(const JsonConfig& config);
// From transformers' preprocessor_config.json. Old ones leave their class to be told by config.json's `model_type`.
SettingTexts input_of_transformers(const JsonConfig& processor, std::string_view model_type);

}  // namespace tacit
