// A run that starts from weights by name keeps them in its folder. The same command then resumes it without the network
// or the cache, and wherever the name's branch has moved since.
#pragma once

#include "engine/communicator.h"
#include "run/settings.h"
#include "weights/hub.h"

namespace tacit {

struct HubStart {
  HubName asked;  // As the command has it.
  HubSnapshot snapshot;
  std::string flags;  // A hash of those that tell the command from others.

  // For the run folder's one writer. The files are hard links where they can be. Throws std::system_error.
  void keep_in(const std::filesystem::path& run) const;
};

// If the setting `name` is a name on the hub, this finds its files: in the command's own run, or else on the hub.
// It resolves the setting to their commit, which later calls keep to. All ranks call it together, and only rank 0
// gets the result. Throws InputError.
std::optional<HubStart> find_hub_start(Settings& settings, const std::string& name, Communicator& world,
                                       Observer& observer);

}  // namespace tacit
