// A mesh on a human skeleton, at rest. It stands on y = 0, faces +z and has its left towards +x.
#pragma once

#include "data/pairs/synthetic/mesh.h"

namespace tacit::synthetic {

// The last six come once for each side.
enum class Part : uint8_t { pelvis, chest, head, upper_arm, forearm, hand, thigh, shin, foot };
inline constexpr int part_count = 9;

struct Bone {
  Part part;
  int side;    // 1 for left, -1 for right, or 0.
  int parent;  // An earlier bone, or negative for the root.
};

inline constexpr int bone_count = 15;
inline constexpr std::array<Bone, bone_count> skeleton = {{
    {Part::pelvis, 0, -1},
    {Part::chest, 0, 0},
    {Part::head, 0, 1},
    {Part::upper_arm, 1, 1},
    {Part::forearm, 1, 3},
    {Part::hand, 1, 4},
    {Part::thigh, 1, 0},
    {Part::shin, 1, 6},
    {Part::foot, 1, 7},
    {Part::upper_arm, -1, 1},
    {Part::forearm, -1, 9},
    {Part::hand, -1, 10},
    {Part::thigh, -1, 0},
    {Part::shin, -1, 12},
    {Part::foot, -1, 13},
}};

constexpr int bone_index(Part part, int side = 0) { return static_cast<int>(part) + (side < 0 ? 6 : 0); }

using BoneWeights = std::array<float, bone_count>;

// The bones that move one vertex, strongest first. The weights sum to 1, and the last may be 0.
struct Skin {
  // Keeps the four largest, of which one must be positive.
  explicit Skin(BoneWeights all);

  std::array<uint8_t, 4> bones{};
  std::array<float, 4> weights{};
};

struct Body {
  static constexpr float height = 1.7F;

  Mesh mesh;  // One connected piece.
  std::array<Segment, bone_count> bones;
  std::vector<Skin> skins;   // For each vertex.
  uint64_t fingerprint = 0;  // Of the files that it came from.
};

// The smooth union of some capsules on each bone.
Body built_in_body();

}  // namespace tacit::synthetic
