// Pretrained weights by name: from the Hugging Face hub, by way of huggingface_hub's cache, to a model folder.
#pragma once

#include <array>

#include "run/hub_name.h"
#include "run/observer.h"

namespace tacit {

// All that is ever fetched: what describes the model, and then the first of `model_folder_weights` that there is,
// with any shards.
inline constexpr std::array hub_descriptions{"config.json", "preprocessor_config.json"};

struct HubSnapshot {
  HubName name;  // Its revision is a commit.
  std::filesystem::path folder;
};

// Downloads what the cache lacks. If the hub cannot say where the revision is now, the cache's copy stands in.
// Throws InputError, which starts with the name.
HubSnapshot fetch_from_hub(const HubName& name, Observer& observer);

// Without the network. It is empty if the cache holds no weights of that revision.
std::filesystem::path cached_snapshot(const HubName& name);

}  // namespace tacit
