// The images that a command is asked about.
#pragma once

#include <filesystem>
#include <string>

#include "data/dataset.h"
#include "engine/communicator.h"
#include "run/observer.h"
#include "run/settings.h"

namespace tacit {

// All ranks call these together, and they throw InputError on all.
// `what` names the path in a message, as "--val" does.
Splits open_images(const std::filesystem::path& path, const std::string& what, Settings& settings, Communicator& world,
                   Observer& observer);
// The same, with the images that are in neither split.
Splits open_all_images(const std::filesystem::path& path, const std::string& what, Settings& settings,
                       Communicator& world, Observer& observer);
// The same, or the rows of a file of features, for an Embedder.
Splits open_images_or_features(const std::filesystem::path& path, const std::string& what, Settings& settings,
                               Communicator& world, Observer& observer);
// The training split of --labeled; null without that flag.
DatasetPtr open_voters(Settings& settings, Communicator& world, Observer& observer);

}  // namespace tacit
