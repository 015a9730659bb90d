// The folders of the Middlebury, MPI-Sintel and KITTI flow benchmarks, as their archives unpack.
#pragma once

#include "data/pairs/pair_list.h"

namespace tacit {

// Empty if the folder is none of those, or has no true flow. Throws InputError for a flow whose frames are missing.
std::vector<PairPaths> list_benchmark(const std::filesystem::path& folder);

}  // namespace tacit
