// The safetensors format: a length, a JSON header, and the tensors' bytes.
#pragma once

#include <filesystem>

#include "engine/array.h"
#include "io/output_file.h"

namespace tacit {

struct Safetensors {
  NamedArrays tensors;
  std::map<std::string, std::string> metadata;
};

// Atomic. Equal contents give equal bytes.
void write_safetensors(const std::filesystem::path& path, const Safetensors& contents);
void write_safetensors(OutputFile& file, const Safetensors& contents);

// Checks every size against the file before it allocates. Integers that the engine has no type for become fp64.
// Throws InputError.
Safetensors read_safetensors(const std::filesystem::path& path);

}  // namespace tacit
