#include "data/pairs/synthetic/mesh.h"

namespace tacit::synthetic {
namespace {

// A field's values at the corners of cubic cells. A cell has the index of its lowest corner.
struct Grid {
  Grid(const std::function<float(const Vec3&)>& field, const Bounds& bounds, float cell)
      : origin(bounds.low), cell(cell) {
    const auto corners = [&](float extent) { return static_cast<int>(extent / cell) + 2; };
    sides = {corners(bounds.extent().x), corners(bounds.extent().y), corners(bounds.extent().z)};
    strides = {1, sides[0], sides[0] * sides[1]};
    values.resize(strides[2] * sides[2]);
    for (int i = 0; i < std::ssize(values); ++i) values[i] = field(place(i));
  }

  int coordinate(int index, int axis) const { return index / strides[axis] % sides[axis]; }
  Vec3 place(int index) const {
    const auto along = [&](int axis) { return static_cast<float>(coordinate(index, axis)) * cell; };
    return origin + Vec3{along(0), along(1), along(2)};
  }

  Vec3 origin;
  float cell;
  std::array<int, 3> sides{}, strides{};
  std::vector<float> values;
};

}  // namespace

std::vector<Vec3> vertex_normals(std::span<const Vec3> vertices, std::span<const Triangle> triangles) {
  std::vector<Vec3> normals(vertices.size());
  for (const auto& [a, b, c] : triangles) {
    const Vec3 normal = cross(vertices[b] - vertices[a], vertices[c] - vertices[a]);
    normals[a] += normal;
    normals[b] += normal;
    normals[c] += normal;
  }
  for (Vec3& normal : normals) normal = normalized(normal);
  return normals;
}

// Each grid edge that crosses the surface gives a quadrilateral between the four cells round it. A cell's vertex is
// the mean of its edges' crossings.
Mesh surface_nets(const std::function<float(const Vec3&)>& field, const Bounds& bounds, float cell) {
  const Grid grid(field, bounds, cell);
  Mesh mesh;
  std::vector<int32_t> vertex_of(grid.values.size(), -1);
  std::vector<float> crossings;
  const auto add_crossing = [&](int index, const Vec3& crossing) {
    if (vertex_of[index] < 0) {
      vertex_of[index] = static_cast<int32_t>(mesh.vertices.size());
      mesh.vertices.emplace_back();
      crossings.push_back(0);
    }
    mesh.vertices[vertex_of[index]] += crossing;
    ++crossings[vertex_of[index]];
    return vertex_of[index];
  };

  std::vector<std::array<int32_t, 4>> quads;
  for (int from = 0; from < std::ssize(grid.values); ++from) {
    for (int axis = 0; axis < 3; ++axis) {
      if (grid.coordinate(from, axis) + 1 == grid.sides[axis]) continue;
      const int to = from + grid.strides[axis];
      const float a = grid.values[from], b = grid.values[to];
      if ((a < 0) == (b < 0)) continue;
      const Vec3 crossing = between(grid.place(from), grid.place(to), a / (a - b));
      const int u = grid.strides[(axis + 1) % 3], v = grid.strides[(axis + 2) % 3];
      quads.push_back({add_crossing(from - u - v, crossing), add_crossing(from - v, crossing),
                       add_crossing(from, crossing), add_crossing(from - u, crossing)});
      if (b < 0) std::ranges::reverse(quads.back());
    }
  }
  for (size_t i = 0; i < crossings.size(); ++i) mesh.vertices[i] = mesh.vertices[i] * (1 / crossings[i]);

  const auto distance = [&](int32_t a, int32_t b) { return length(mesh.vertices[a] - mesh.vertices[b]); };
  for (std::array<int32_t, 4>& q : quads) {
    if (distance(q[0], q[2]) > distance(q[1], q[3])) std::ranges::rotate(q, q.begin() + 1);  // The shorter diagonal.
    mesh.triangles.push_back({q[0], q[1], q[2]});
    mesh.triangles.push_back({q[0], q[2], q[3]});
  }
  return mesh;
}

}  // namespace tacit::synthetic
