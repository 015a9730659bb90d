// Another framework's ResNet or ViT, or an export of ours, as a checkpoint of ours.
#pragma once

#include "run/checkpoint.h"
#include "run/observer.h"

namespace tacit {

// It has the encoder's tensors, the model that they and any config beside `file` describe, and no method. Throws
// InputError, naming `file`, for a tensor of the trunk that is missing, extra, mis-shaped or not finite.
Checkpoint import_weights(Safetensors contents, const std::string& file, Observer& observer);

}  // namespace tacit
