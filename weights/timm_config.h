// How timm describes a model: its name, the arguments that it is made with, and its preprocessing.
#pragma once

#include "weights/json_config.h"
#include "weights/model_config.h"

namespace tacit {

// "resnet50" and "tv_resnet50", and not "resnetblur50" or "resnet50d".
bool is_plain_timm_resnet(const std::string& name);
// Whether it names a plain ResNet or ViT.
bool is_plain_timm_model(const std::string& name);

// Both throw InputError for any key that tacit does not know, or cannot honour.

// Of a plain model's name, and the keyword arguments of timm.create_model.
ModelConfig timm_network(const std::string& name, const JsonConfig& arguments);
// Of a whole config.json.
ModelConfig timm_config(const JsonConfig& config);

// Refuses a "global_pool" or the like under `key` that is not the plain model's.
void require_timm_pooling(const std::string& name, const JsonConfig& config, const std::string& key);

}  // namespace tacit
