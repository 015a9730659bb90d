// A body's proportions and joint angles, and the vertices that they give.
#pragma once

#include "data/pairs/synthetic/body.h"
#include "engine/random.h"

namespace tacit::synthetic {

// Factors for each part, alike on both sides.
struct Physique {
  std::array<float, part_count> lengths, girths;
};
Physique draw_physique(Random& random);

// Each bone's rotation against its parent. Without any, the arms are level and the legs straight down.
using Pose = std::array<Matrix, bone_count>;
Pose draw_pose(Random& random);

// By linear blend skinning.
std::vector<Vec3> posed_vertices(const Body& body, const Physique& physique, const Pose& pose);

}  // namespace tacit::synthetic
