// Triangle meshes, and points on them.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "data/pairs/synthetic/geometry.h"

namespace tacit::synthetic {

using Triangle = std::array<int32_t, 3>;  // Anticlockwise from outside.

struct SurfacePoint {
  int32_t triangle = -1;           // Negative for none.
  std::array<float, 3> weights{};  // Of its corners.
};

struct Mesh {
  std::vector<Vec3> vertices;
  std::vector<Triangle> triangles;

  // Blends a value that every vertex has.
  Vec3 at(const SurfacePoint& point, std::span<const Vec3> values) const {
    const Triangle& corners = triangles[point.triangle];
    return values[corners[0]] * point.weights[0] + values[corners[1]] * point.weights[1] +
           values[corners[2]] * point.weights[2];
  }
};

// A unit normal for each vertex.
std::vector<Vec3> vertex_normals(std::span<const Vec3> vertices, std::span<const Triangle> triangles);

// The surface where `field` is 0, by surface nets. The field is negative inside, and positive round the bounds.
Mesh surface_nets(const std::function<float(const Vec3&)>& field, const Bounds& bounds, float cell);

}  // namespace tacit::synthetic
