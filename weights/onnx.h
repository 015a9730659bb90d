// A trunk as an ONNX model: standardised "images" [batch, 3, height, width] -> "features" [batch, F], both fp32.
#pragma once

#include "io/safetensors.h"
#include "weights/model.h"

namespace tacit {

// The bytes of the file. Its initialisers are `trunk`'s tensors, unchanged: runtimes fold batch norm for themselves.
std::string to_onnx(const Model& model, const Safetensors& trunk);

// From the first bytes of a file.
bool is_our_onnx(std::string_view start);
// The tensors and metadata that `to_onnx` was given. Throws InputError, naming `file`.
Safetensors parse_onnx(std::string_view bytes, std::string_view file);

}  // namespace tacit
