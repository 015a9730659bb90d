// A network's weights for other frameworks.
#pragma once
#include "io/safetensors.h"
#include "weights/model.h"

namespace tacit {

// The trunk's fp32 tensors under torchvision's or timm's names. The metadata has the model's settings as "setting.*",
// and how to prepare an image as "input.*". Throws InputError.
Safetensors exported_trunk(const Model& model, NamedArrays tensors);
// The fp32 tensors of a head on that trunk, without "encoder." before their names. Throws InputError.
NamedArrays exported_head(const Model& model, const Head& head, const NamedArrays& tensors);

}  // namespace tacit
