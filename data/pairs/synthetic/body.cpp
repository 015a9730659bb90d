#include "data/pairs/synthetic/body.h"

namespace tacit::synthetic {
namespace {

struct Capsule {
  int bone;
  Segment axis;
  float radius;

  float distance(const Vec3& point) const { return axis.distance(point) - radius; }
};

// The left side, with limbs spread so that none touches another.
constexpr Vec3 hips = {0, 0.92F, 0}, waist = {0, 1.08F, 0}, neck = {0, 1.45F, 0}, crown = {0, Body::height, 0};
constexpr Vec3 shoulder = {0.19F, 1.38F, 0}, elbow = {0.43F, 1.26F, 0}, wrist = {0.64F, 1.155F, 0};
constexpr Vec3 fingers = {0.73F, 1.11F, 0}, hip = {0.095F, 0.92F, 0}, knee = {0.19F, 0.5F, 0};
constexpr Vec3 ankle = {0.28F, 0.1F, 0}, toes = {0.29F, 0.05F, 0.15F};

constexpr std::array<Segment, part_count> left_bones = {{{hips, waist},
                                                         {waist, neck},
                                                         {neck, crown},
                                                         {shoulder, elbow},
                                                         {elbow, wrist},
                                                         {wrist, fingers},
                                                         {hip, knee},
                                                         {knee, ankle},
                                                         {ankle, toes}}};

Segment on_side(const Segment& left, int side) {
  const Vec3 mirror = {side < 0 ? -1.F : 1.F, 1, 1};
  return {left.head * mirror, left.tail * mirror};
}

std::vector<Capsule> body_capsules() {
  std::vector<Capsule> capsules = {
      {bone_index(Part::chest), {{-0.15F, 1.37F, 0}, {0.15F, 1.37F, 0}}, 0.06F},
      {bone_index(Part::head), {{0, 1.45F, 0}, {0, 1.5F, 0}}, 0.048F},
      {bone_index(Part::head), {{0, 1.57F, 0.025F}, {0, 1.6F, 0.005F}}, 0.102F},
  };
  for (const int side : {1, -1}) {
    const auto add = [&](Part part, const Segment& left, float radius) {
      capsules.push_back({bone_index(part, part > Part::head ? side : 0), on_side(left, side), radius});
    };
    add(Part::pelvis, {{0.055F, 0.94F, -0.01F}, {0.045F, 1.02F, 0}}, 0.105F);
    add(Part::chest, {{0.045F, 1.14F, 0}, {0.07F, 1.3F, 0.01F}}, 0.108F);
    add(Part::upper_arm, {shoulder, elbow}, 0.055F);
    add(Part::forearm, {elbow, wrist}, 0.046F);
    add(Part::hand, {between(wrist, fingers, 0.5F), fingers}, 0.046F);
    add(Part::thigh, {between(hip, knee, 0.2F), between(hip, knee, 0.9F)}, 0.078F);
    add(Part::shin, {knee, between(knee, ankle, 0.9F)}, 0.06F);
    add(Part::foot, {{0.285F, 0.05F, -0.01F}, toes}, 0.05F);
  }
  return capsules;
}

// The smaller, rounded off where the two are within `blend`.
float smooth_min(float a, float b) {
  constexpr float blend = 0.03F;
  const float overlap = std::max(blend - std::abs(a - b), 0.F);
  return std::min(a, b) - overlap * overlap / (4 * blend);
}

// Only the nearest bone and those joined to it have a say, so that one leg never drags the other.
Skin skin_at(const Vec3& vertex, const std::vector<Capsule>& capsules) {
  constexpr float softness = 0.015F;
  BoneWeights distances, weights{};
  distances.fill(infinity);
  for (const Capsule& c : capsules) distances[c.bone] = std::min(distances[c.bone], c.distance(vertex));
  const int nearest = static_cast<int>(std::ranges::min_element(distances) - distances.begin());
  for (int bone = 0; bone < bone_count; ++bone) {
    const bool joined = bone == nearest || skeleton[bone].parent == nearest || skeleton[nearest].parent == bone;
    const float farther = (distances[bone] - distances[nearest]) / softness;
    if (joined && farther < 6) weights[bone] = std::exp(-farther);
  }
  return Skin(weights);
}

}  // namespace

Skin::Skin(BoneWeights all) {
  float sum = 0;
  for (size_t i = 0; i < bones.size(); ++i) {
    bones[i] = static_cast<uint8_t>(std::ranges::max_element(all) - all.begin());
    weights[i] = all[bones[i]];
    all[bones[i]] = 0;
    sum += weights[i];
  }
  for (float& weight : weights) weight /= sum;
}

Body built_in_body() {
  const std::vector<Capsule> capsules = body_capsules();
  const auto field = [&](const Vec3& point) {
    float distance = 10;
    for (const Capsule& capsule : capsules) distance = smooth_min(distance, capsule.distance(point));
    return distance;
  };
  Body body;
  body.mesh = surface_nets(field, {{-0.87F, -0.07F, -0.2F}, {0.87F, 1.78F, 0.27F}}, 0.03F);
  for (int i = 0; i < bone_count; ++i) {
    body.bones[i] = on_side(left_bones[static_cast<int>(skeleton[i].part)], skeleton[i].side);
  }
  for (const Vec3& vertex : body.mesh.vertices) body.skins.push_back(skin_at(vertex, capsules));
  return body;
}

}  // namespace tacit::synthetic
