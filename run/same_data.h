// Ranks on different machines read their own copies of the data, which must be alike.
#pragma once

#include <functional>

#include "data/dataset.h"
#include "engine/communicator.h"

namespace tacit {

// All ranks call these together, and they throw InputError on all. `what` starts its message, as "--data" does.
// One rank alone asks for no digest.
void require_same_data(Communicator& world, const std::function<uint64_t()>& digest, const std::string& what);
// A set may be null.
void require_same_images(Communicator& world, const std::vector<DatasetPtr>& sets, const std::string& what);
// Runs `open`, which makes no collective call, on every rank.
Splits open_on_all_ranks(Communicator& world, const std::string& what, const std::function<Splits()>& open);

uint64_t digest_of(const std::vector<DatasetPtr>& sets);

}  // namespace tacit
