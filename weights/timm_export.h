// An exported ViT as timm takes it.
#pragma once

#include "io/safetensors.h"
#include "models/vit.h"
#include "run/model_spec.h"

namespace tacit {

// Gives `trunk` the shapes of timm's model, and as the metadata "timm.create_model" the arguments that make that model.
void fit_to_timm(const Vit& vit, Safetensors& trunk);

// Why that model's features would differ from ours at this size. Empty if they would not.
std::string difference_in_timm(const Vit& vit, ImageSize image);

}  // namespace tacit
