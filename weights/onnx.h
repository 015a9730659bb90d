// A network as an ONNX model: standardised "images" [batch, 3, height, width] -> "features" [batch, F], and perhaps
// "embedding" and "probabilities". All are fp32.
#pragma once

#include "io/safetensors.h"
#include "weights/model.h"
#include "weights/onnx_outputs.h"

namespace tacit {

// Of a graph. A protocol buffer ends at 2 GiB.
constexpr size_t most_onnx_bytes = 2'140'000'000;

// The bytes of the file. Its initialisers are `trunk`'s tensors, unchanged: runtimes fold batch norm for themselves.
std::string to_onnx(const Model& model, const Safetensors& trunk, const onnx::ScoredOutputs& scored);

// From the first bytes of a file.
bool is_our_onnx(std::string_view start);
// The trunk that `to_onnx` was given, with the metadata. Throws InputError, naming `file`.
Safetensors parse_onnx(std::string_view bytes, std::string_view file);

}  // namespace tacit
