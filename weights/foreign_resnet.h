// Finds a ResNet among the tensors of another framework's file, and gives them torchvision's names and layouts.
#pragma once

#include "weights/foreign_network.h"
#include "weights/model_config.h"

namespace tacit {

// Of a pair of networks it takes the trained one, and not its moving average. Throws InputError, naming `file`.
ForeignNetwork find_resnet(NamedArrays tensors, const ModelConfig& config, std::string_view file);

}  // namespace tacit
