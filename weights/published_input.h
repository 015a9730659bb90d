// How a model's publisher prepares an image for it, as --image-size, --pixel-statistics, --framing and
// --resize-options.
#pragma once

#include "run/settings.h"
#include "weights/json_config.h"

namespace tacit {

// Those of timm's "pretrained_cfg". The ones that start with "test_" are for benchmarks, and not its usual steps.
inline constexpr std::string_view timm_pretrained_keys =
    "architecture classifier crop_mode crop_pct custom_load description file first_conv fixed_input_size "
    "hf_hub_filename "
    "hf_hub_id input_size interpolation label_descriptions label_names label_offset license mean min_input_size notes "
    "num_classes origin_url paper_ids paper_name pool_size source std tag test_crop_pct test_input_size test_pool_size "
    "url";

// All throw InputError for steps that tacit cannot follow.

// Of the keys "mean" and "std", which are otherwise ImageNet's.
std::string statistics_in(const JsonConfig& config);
// From timm's "pretrained_cfg". Empty if it says nothing of images.
SettingTexts input_of_timm(const JsonConfig& config);
// As far as the arguments of its train.py say.
SettingTexts input_of_timm_training(const JsonConfig& arguments);
// What a preprocessor_config.json changes, in a folder of timm's with this "pretrained_cfg".
SettingTexts input_beside_timm(const JsonConfig& processor, const JsonConfig& pretrained);
// From transformers' preprocessor_config.json. Old ones leave their class to be told by config.json's `model_type`.
SettingTexts input_of_transformers(const JsonConfig& processor, std::string_view model_type);

}  // namespace tacit
