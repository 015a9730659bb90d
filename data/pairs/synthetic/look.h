// The colour of a body: clothes, skin and hair as a function of the place at rest, and the light on them.
#pragma once

#include "data/pairs/synthetic/body.h"
#include "engine/random.h"

namespace tacit::synthetic {

// Where a body's limbs and head are, so that one outfit fits any mesh.
struct Measurements {
  explicit Measurements(const Body& body);

  // For each vertex: x is how far down an arm it is, y down a leg, in bones from the trunk; z is its share of head.
  std::vector<Vec3> limbs;
  Vec3 head_centre;
  float head_radius;
  float hips, shoulders;  // Heights.
  float spine_depth;      // The z between front and back.
};

// Colours are RGB in [0, 1].
struct Cloth {
  enum class Pattern : uint8_t { plain, stripes, checks, blotches };

  Vec3 colour, second_colour;
  Pattern pattern;
  Vec3 across, down;  // The pattern's two axes, in repeats per unit.
};

struct Outfit {
  Vec3 skin, hair, shoes, belt, badge;
  Cloth shirt, trousers;
  float sleeves, legs;  // How much of a limb is covered, in bones.
  float waist;          // Above the hips.
  float hairline;       // How far down the back of the head the hair goes, in radii.
  uint64_t grain;

  // `limbs` is blended from the measurements'.
  Vec3 colour(const Measurements& body, const Vec3& rest, const Vec3& limbs) const;
};
Outfit draw_outfit(Random& random);

// In the camera's frame.
struct Light {
  Vec3 direction;  // Towards it.
  Vec3 direct, ambient;

  Vec3 on(const Vec3& normal) const { return ambient + direct * std::max(dot(normal, direction), 0.F); }
};
Light draw_light(Random& random);

}  // namespace tacit::synthetic
