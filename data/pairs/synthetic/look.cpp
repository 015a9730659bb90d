#include "data/pairs/synthetic/look.h"

namespace tacit::synthetic {
namespace {

float draw(Random& random, double low, double high) { return static_cast<float>(random.uniform(low, high)); }

Vec3 draw_vector(Random& random, double low, double high) {
  return {draw(random, low, high), draw(random, low, high), draw(random, low, high)};
}

// Never black, which is the background.
Vec3 draw_colour(Random& random) { return draw_vector(random, 0.12, 0.95); }

Cloth draw_cloth(Random& random) {
  const Vec3 colour = draw_colour(random), other = draw_colour(random);
  const Matrix slant = rotation({0, 0, 1}, random.chance(0.6) ? 0 : draw(random, -90, 90));
  const float repeats = draw(random, 3.5, 9);
  return {colour, between(colour, other, draw(random, 0.4, 1)), static_cast<Cloth::Pattern>(random.below(4)),
          slant * Vec3{repeats, 0, repeats}, slant * Vec3{0, repeats, 0}};
}

// Smooth, in [0, 1], with features about one unit apart.
float noise(const Vec3& point, uint64_t seed) {
  const Vec3 cell = {std::floor(point.x), std::floor(point.y), std::floor(point.z)}, within = point - cell;
  const uint64_t first = seed + static_cast<uint64_t>(static_cast<int64_t>(dot(cell, {1, 128, 128 * 128})));
  const auto at = [&](uint64_t offset) { return static_cast<float>(mix_bits(first + offset) >> 40) * 0x1p-24F; };
  const auto blend = [](float a, float b, float share) { return a + (b - a) * share; };
  const auto row = [&](uint64_t offset) { return blend(at(offset), at(offset + 1), within.x); };
  const auto plane = [&](uint64_t offset) { return blend(row(offset), row(offset + 128), within.y); };
  return blend(plane(0), plane(128 * 128), within.z);
}

// 0 or 1 by turns, with soft edges that do not alias.
float wave(float phase) { return std::clamp(6 * std::abs(phase - std::floor(phase) - 0.5F) - 1, 0.F, 1.F); }

Vec3 cloth_colour(const Cloth& cloth, const Vec3& rest, uint64_t seed) {
  float share = 0;
  switch (cloth.pattern) {
    case Cloth::Pattern::plain: break;
    case Cloth::Pattern::stripes: share = wave(dot(rest, cloth.down)); break;
    case Cloth::Pattern::checks: share = (wave(dot(rest, cloth.down)) + wave(dot(rest, cloth.across))) / 2; break;
    case Cloth::Pattern::blotches:
      share = std::clamp(6 * noise(rest * (1.5F * length(cloth.down)), seed) - 2.5F, 0.F, 1.F);
      break;
  }
  return between(cloth.colour, cloth.second_colour, share);
}

// `at` is from the head's centre, in radii.
Vec3 head_colour(const Outfit& outfit, const Vec3& at) {
  if (at.y > (at.z > 0.15F ? 0.55F : -outfit.hairline)) return outfit.hair;
  if (at.z > 0.3F && std::abs(at.y - 0.1F) < 0.13F && std::abs(std::abs(at.x) - 0.35F) < 0.18F) {
    return {0.1F, 0.1F, 0.13F};  // Eyes.
  }
  if (at.z > 0.3F && std::abs(at.y + 0.5F) < 0.1F && std::abs(at.x) < 0.3F)
    return outfit.skin * Vec3{0.85F, 0.4F, 0.4F};
  return outfit.skin;
}

// The front has a row of buttons and a badge on the left, and the back a darker yoke.
Vec3 shirt_colour(const Outfit& outfit, const Measurements& body, const Vec3& rest) {
  const Vec3 cloth = cloth_colour(outfit.shirt, rest, outfit.grain + 1);
  const float below_shoulders = body.shoulders - rest.y;
  if (rest.z < body.spine_depth) return below_shoulders < 0.08F && std::abs(rest.x) < 0.16F ? cloth * 0.6F : cloth;
  if (below_shoulders < 0.06F - std::abs(rest.x)) return outfit.skin;  // The neckline.
  if (std::abs(rest.x) < 0.015F) return between(cloth, {1, 1, 1}, 0.65F);
  return std::abs(rest.x - 0.09F) < 0.04F && std::abs(below_shoulders - 0.11F) < 0.04F ? outfit.badge : cloth;
}

Vec3 plain_colour(const Outfit& outfit, const Measurements& body, const Vec3& rest, const Vec3& limbs) {
  if (limbs.z > 0.5F) return head_colour(outfit, (rest - body.head_centre) * (1 / body.head_radius));
  if (limbs.x > outfit.sleeves) return outfit.skin;
  if (limbs.y > 1.93F) return outfit.shoes;
  if (limbs.y > outfit.legs) return outfit.skin;
  const float above_waist = rest.y - body.hips - outfit.waist;
  if (limbs.x > 0.3F || above_waist > 0.02F) return shirt_colour(outfit, body, rest);
  return above_waist > -0.02F ? outfit.belt : cloth_colour(outfit.trousers, rest, outfit.grain + 2);
}

}  // namespace

Measurements::Measurements(const Body& body)
    : hips(body.bones[bone_index(Part::thigh)].head.y), shoulders(body.bones[bone_index(Part::upper_arm)].head.y) {
  Bounds head, chest;
  for (size_t v = 0; v < body.skins.size(); ++v) {
    const Skin& skin = body.skins[v];
    const Vec3& vertex = body.mesh.vertices[v];
    Vec3& limb = limbs.emplace_back();
    for (size_t i = 0; i < skin.bones.size(); ++i) {
      const Part part = skeleton[skin.bones[i]].part;
      const float along = std::clamp(body.bones[skin.bones[i]].along(vertex), 0.F, 1.F);
      const auto bones_from = [&](Part first) { return static_cast<float>(part) - static_cast<float>(first) + along; };
      if (part >= Part::thigh) {
        limb.y += skin.weights[i] * bones_from(Part::thigh);
      } else if (part >= Part::upper_arm) {
        limb.x += skin.weights[i] * bones_from(Part::upper_arm);
      } else if (part == Part::head) {
        limb.z += skin.weights[i];
      }
    }
    if (skin.bones[0] == bone_index(Part::head)) head.add(vertex);
    if (skin.bones[0] == bone_index(Part::chest)) chest.add(vertex);
  }
  head_radius = std::max(head.extent().z / 2, 0.01F);
  head_centre = {head.centre().x, head.high.y - 1.1F * head_radius, head.centre().z};
  spine_depth = chest.centre().z;
}

Vec3 Outfit::colour(const Measurements& body, const Vec3& rest, const Vec3& limbs) const {
  return plain_colour(*this, body, rest, limbs) * (0.85F + 0.3F * noise(rest * 14, grain));
}

Outfit draw_outfit(Random& random) {
  return {.skin = between({0.45F, 0.3F, 0.21F}, {0.96F, 0.78F, 0.67F}, draw(random, 0, 1)),
          .hair = between({0.13F, 0.11F, 0.1F}, {0.5F, 0.36F, 0.14F}, draw(random, 0, 1) * draw(random, 0, 1)),
          .shoes = draw_colour(random),
          .belt = draw_colour(random) * 0.6F,
          .badge = draw_colour(random),
          .shirt = draw_cloth(random),
          .trousers = draw_cloth(random),
          .sleeves = std::min(draw(random, 0.35, 2.6), 1.95F),
          .legs = draw(random, 0.6, 3.2),
          .waist = draw(random, 0.04, 0.16),
          .hairline = draw(random, 0.5, 1),
          .grain = random.bits()};
}

Light draw_light(Random& random) {
  const Vec3 direction = normalized({draw(random, -1, 1), draw(random, -0.4, 1), draw(random, 0.2, 1)});
  const Vec3 tint = draw_vector(random, 0.85, 1.15);
  return {direction, tint * draw(random, 0.3, 0.8), tint * draw(random, 0.3, 0.65)};
}

}  // namespace tacit::synthetic
