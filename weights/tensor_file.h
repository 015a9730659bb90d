// Any file of named tensors that tacit can read, recognised by its content.
#pragma once

#include "io/safetensors.h"

namespace tacit {

// safetensors, either format of torch.save, .npz, the index of shards of those, or ONNX that tacit wrote. Throws
// InputError, which for the files of TensorFlow and other near misses says what they are.
Safetensors read_tensor_file(const std::filesystem::path& path);

// Throws InputError if the path is one of a TensorFlow checkpoint's files, their common prefix or their folder.
void refuse_tensorflow_checkpoint(const std::filesystem::path& path);

}  // namespace tacit
