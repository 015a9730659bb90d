// Finds a Vision Transformer among the tensors of another framework's file, and gives them our names and layouts.
#pragma once

#include "weights/foreign_network.h"
#include "weights/model_config.h"

namespace tacit {

// Whether any is named as a ViT's class token or patch filter is, unless that ViT only teaches a convolutional network.
bool holds_vit(const NamedArrays& tensors);

// Of a student and its teacher it takes the teacher, which is the one that DINO's authors use. What neither the tensors
// nor `config` tell is taken from the library whose names they carry. Throws InputError, naming `file`.
ForeignNetwork find_vit(NamedArrays tensors, const ModelConfig& config, std::string_view file);

}  // namespace tacit
