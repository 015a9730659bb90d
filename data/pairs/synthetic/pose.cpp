#include "data/pairs/synthetic/pose.h"

namespace tacit::synthetic {
namespace {

// In degrees. Angles near the usual one are drawn most often.
struct Range {
  float low = 0, usual = 0, high = 0;

  // The triangular distribution.
  float draw(Random& random) const {
    const auto at = static_cast<float>(random.uniform()) * (high - low);
    return at <= usual - low ? low + std::sqrt(at * (usual - low))
                             : high - std::sqrt((high - low - at) * (high - usual));
  }
};

// About x, y and z, for each part of the left side.
constexpr std::array<std::array<Range, 3>, part_count> joint_limits = {{
    {{{-10, 0, 12}, {}, {-10, 0, 10}}},                // Pelvis: lean and tilt. The camera does the turning.
    {{{-12, 0, 30}, {-30, 0, 30}, {-18, 0, 18}}},      // Chest: bow, twist and bend sideways.
    {{{-25, 0, 25}, {-45, 0, 45}, {-18, 0, 18}}},      // Head
    {{{-80, 0, 50}, {-80, -10, 30}, {-80, -70, 65}}},  // Upper arm: twist, swing back and lift.
    {{{-30, 0, 30}, {-130, -15, 0}, {}}},              // Forearm: twist and straighten.
    {{{}, {-20, 0, 20}, {-35, 0, 35}}},                // Hand
    {{{-70, 0, 30}, {-15, 5, 30}, {-2, 5, 32}}},       // Thigh: swing back, turn out and spread.
    {{{0, 0, 100}, {}, {}}},                           // Shin: bend.
    {{{-20, 0, 30}, {-10, 5, 25}, {}}},                // Foot
}};

// Takes a limb from however the mesh holds it to where poses start.
Matrix straightening(const Body& body, int bone) {
  const auto [part, side, parent] = skeleton[bone];
  const Vec3 direction = body.bones[bone].direction();
  switch (part) {
    case Part::upper_arm:
    case Part::forearm: return rotation_onto(direction, {static_cast<float>(side), 0, 0});
    case Part::thigh:
    case Part::shin: return rotation_onto(direction, {0, -1, 0});
    case Part::hand: return straightening(body, parent);
    default: return {};
  }
}

struct Placement {
  Matrix linear;
  Vec3 shift;

  Vec3 operator()(const Vec3& point) const { return linear * point + shift; }
};

}  // namespace

Physique draw_physique(Random& random) {
  Physique physique{};
  for (int part = 0; part < part_count; ++part) {
    physique.lengths[part] = static_cast<float>(random.uniform(0.85, 1.15));
    physique.girths[part] = static_cast<float>(random.uniform(0.85, 1.15));
  }
  return physique;
}

Pose draw_pose(Random& random) {
  Pose pose;
  for (int bone = 0; bone < bone_count; ++bone) {
    const auto& [x, y, z] = joint_limits[static_cast<int>(skeleton[bone].part)];
    const float mirror = skeleton[bone].side < 0 ? -1 : 1;
    pose[bone] = rotation({x.draw(random), mirror * y.draw(random), mirror * z.draw(random)});
  }
  return pose;
}

std::vector<Vec3> posed_vertices(const Body& body, const Physique& physique, const Pose& pose) {
  std::array<Matrix, bone_count> turns;
  std::array<Placement, bone_count> placements;
  for (int bone = 0; bone < bone_count; ++bone) {
    const int parent = skeleton[bone].parent, part = static_cast<int>(skeleton[bone].part);
    const Vec3 joint = body.bones[bone].head, axis = body.bones[bone].direction();
    const float along = physique.lengths[part], across = physique.girths[part];
    const Matrix stretch =
        matrix_of([&](const Vec3& v) { return v * across + axis * (dot(axis, v) * (along - across)); });
    turns[bone] = parent < 0 ? pose[bone] : turns[parent] * pose[bone];
    const Matrix linear = turns[bone] * straightening(body, bone) * stretch;
    placements[bone] = {linear, (parent < 0 ? joint : placements[parent](joint)) - linear * joint};
  }
  std::vector<Vec3> vertices(body.skins.size());
  for (size_t v = 0; v < vertices.size(); ++v) {
    const Skin& skin = body.skins[v];
    for (size_t i = 0; i < skin.bones.size() && skin.weights[i] > 0; ++i) {
      vertices[v] += placements[skin.bones[i]](body.mesh.vertices[v]) * skin.weights[i];
    }
  }
  return vertices;
}

}  // namespace tacit::synthetic
