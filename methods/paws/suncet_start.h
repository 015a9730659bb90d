// Where a run from a suncet config starts from. All ranks call the functions together.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "methods/paws/suncet_config.h"
#include "train/recipe.h"

namespace tacit {

// Copies a named checkpoint into a run folder that has none, so that the run goes on from there. If the run is then
// refused, the copy goes away again.
class PlantedCheckpoint {
 public:
  PlantedCheckpoint(const std::filesystem::path& file, std::filesystem::path folder);
  PlantedCheckpoint(const PlantedCheckpoint&) = delete;
  PlantedCheckpoint& operator=(const PlantedCheckpoint&) = delete;
  ~PlantedCheckpoint();

 private:
  std::filesystem::path folder_;
};

// Gives --logdir and the weights to start from. Only rank 0 looks at the folder.
void locate(const SuncetConfig& config, Settings& settings, Communicator& world, Observer& observer,
            std::optional<PlantedCheckpoint>& planted);

// A suncet config gives sizes for each GPU. What the first launch derived from its number of ranks stays, on any other
// number.
void keep_recorded(const std::vector<std::string>& names, const Trainable& method, Settings& settings,
                   Communicator& world);

}  // namespace tacit
