// Reading the weights that --load or --init names.
#pragma once

#include "engine/communicator.h"
#include "run/checkpoint.h"
#include "run/observer.h"

namespace tacit {

// From a run folder, a checkpoint, or another framework's file or model folder, which is recognised by its content.
// A name on the hub is downloaded first. The network's tensors are called "encoder.*". `method` is empty for an import.
// Throws InputError, which starts with `flag`.
Checkpoint load_weights(const std::filesystem::path& named, const std::string& flag, Observer& observer);
// Rank 0 reads them, and all ranks get them, or the same error.
Checkpoint load_weights_on_all_ranks(const std::filesystem::path& path, const std::string& flag, Communicator& world,
                                     Observer& observer);

// --load, and what can override its record of its input: those that `override_input` reads.
SettingSpecs load_settings();

}  // namespace tacit
