// How much of its starting weights' view of the images a run still has, which needs no labels.
#pragma once

#include <filesystem>

#include "evaluate/features.h"

namespace tacit {

// Writes RUN/start-neighbours.npy: for each row of a sample's features, the ten nearest others.
void save_neighbours(const std::filesystem::path& run, const Features& sample);
// The share of those that are still among the ten nearest. NaN if the run has no such file for this sample.
double share_of_neighbours_kept(const std::filesystem::path& run, const Features& sample);

}  // namespace tacit
