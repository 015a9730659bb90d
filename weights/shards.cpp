#include "weights/shards.h"

#include <fmt/core.h>

#include <set>

#include "engine/error.h"
#include "io/stored_array.h"
#include "run/hub_name.h"
#include "weights/json_config.h"
#include "weights/tensor_file.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

// The names of each shard's tensors.
std::map<std::string, std::set<std::string>> tensors_by_shard(const fs::path& index) {
  const JsonConfig places = JsonConfig(index).within("weight_map");
  if (places.empty()) refuse_damaged(index.string(), "it has no \"weight_map\"");
  std::map<std::string, std::set<std::string>> shards;
  for (const auto& place : places.object().items()) {
    const std::string shard = places.text(place.key());
    if (!is_plain_name(shard) || is_shard_index(shard)) {
      places.refuse(place.key(), "which is not the plain name of a shard beside the index. Correct it.");
    }
    shards[shard].insert(place.key());
  }
  return shards;
}

}  // namespace

bool is_shard_index(const fs::path& file) { return file.native().ends_with(".index.json"); }

std::vector<fs::path> files_of_weights(const fs::path& weights) {
  std::vector<fs::path> files;
  if (is_shard_index(weights)) {
    for (const auto& [shard, names] : tensors_by_shard(weights)) files.push_back(weights.parent_path() / shard);
  }
  files.push_back(weights);
  return files;
}

NamedArrays read_shards(const fs::path& index) {
  NamedArrays all;
  for (const auto& [shard, names] : tensors_by_shard(index)) {
    const fs::path file = index.parent_path() / shard;
    if (std::error_code absent; !fs::exists(file, absent)) {
      throw InputError(
          fmt::format("{} names the shard {}, which is missing. Put it beside the index.", index.string(), shard));
    }
    NamedArrays tensors = read_tensor_file(file).tensors;
    for (const std::string& name : names) {
      if (!tensors.contains(name))
        refuse_damaged(file.string(), fmt::format("it lacks {}, which its index puts there", printable(name)));
    }
    all.merge(tensors);
    if (!tensors.empty())
      refuse_damaged(file.string(), fmt::format("another shard has {} too", printable(tensors.begin()->first)));
  }
  return all;
}

}  // namespace tacit
