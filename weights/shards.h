// Weights in several files, with an index such as model.safetensors.index.json that says which holds each tensor.
#pragma once

#include <filesystem>
#include <vector>

#include "engine/array.h"

namespace tacit {

bool is_shard_index(const std::filesystem::path& file);

// These throw InputError for an index that is damaged, or that names a file anywhere but beside itself.

// The shards, if `weights` is an index, and last that file itself. They need not exist.
std::vector<std::filesystem::path> files_of_weights(const std::filesystem::path& weights);
NamedArrays read_shards(const std::filesystem::path& index);

}  // namespace tacit
