// Pretrained weights for images with another number of bands.
#pragma once

#include "run/checkpoint.h"

namespace tacit {

// Throws InputError if a stem that was trained on other than three channels would need another number.
void require_stem_for(const ModelSpec& model, int channels);

// Gives the trunk's first filters this many input channels, as timm does: those that it has repeat in turn, and are
// scaled so that the sums keep their size. `weights.model` says what they have now, and is left as it is.
void fit_stem(Checkpoint& weights, int channels);

// Makes `model` that of the weights, whose input alone it may change.
void take_input_of(const ModelSpec& model, Checkpoint& weights);

}  // namespace tacit
