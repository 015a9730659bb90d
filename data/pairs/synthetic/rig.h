// A skeleton and its skin weights in MakeHuman's JSON formats, reduced to the bones that poses move.
#pragma once

#include <string>

#include "data/pairs/synthetic/body.h"

namespace tacit::synthetic {

struct Rig {
  std::array<Vec3, bone_count> joints;  // Where each bone starts.
  std::vector<BoneWeights> weights;     // For each vertex. They need not sum to 1.
};

// `vertices` are those that the files number. Throws InputError.
Rig read_rig(const std::string& skeleton_path, const std::string& weights_path, std::span<const Vec3> vertices);

}  // namespace tacit::synthetic
