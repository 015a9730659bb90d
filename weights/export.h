// A trunk's weights for other frameworks.
#pragma once
#include "io/safetensors.h"
#include "weights/model.h"

namespace tacit {

// The trunk's fp32 tensors under torchvision's or timm's names. The metadata has the model's settings as "setting.*",
// and how to prepare an image as "input.*". Throws InputError.
Safetensors exported_trunk(const Model& model, NamedArrays tensors);

}  // namespace tacit
