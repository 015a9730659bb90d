// A posed mesh through a perspective camera: what each pixel shows, and where a point of the surface lands.
#pragma once

#include "data/image.h"
#include "data/pairs/synthetic/mesh.h"

namespace tacit::synthetic {

// The camera frames the whole mesh, wherever it stands.
struct Viewpoint {
  float azimuth = 0, elevation = 0, roll = 0;  // Degrees. At 0 it looks along -z, with +y up.
  float distance = 4;                          // In radii of the mesh's bounds. More than 1.
  float fill = 1;                              // The share of the image's height or width that the mesh spans.
  float across = 0.5F, down = 0.5F;            // Where it lies in the room that is left.
};

class Rendering {
 public:
  // `vertices` take the place of the mesh's own. The mesh must outlive it.
  Rendering(const Mesh& mesh, std::vector<Vec3> vertices, const Viewpoint& viewpoint, ImageSize size);

  // In the camera's frame: x is right, y up and z towards the viewer.
  const std::vector<Vec3>& vertices() const { return vertices_; }
  // [height, width]: the nearest point of the surface at each whole pixel position.
  std::vector<SurfacePoint> rasterize() const;

  // Its pixel position, and its depth as z.
  Vec3 project(const SurfacePoint& point) const { return project(mesh_->at(point, vertices_)); }
  // For each projected point, 1 if it lies in the image and no surface on its own ray hides it.
  std::vector<uint8_t> visible(std::span<const Vec3> points) const;

 private:
  Vec3 project(const Vec3& point) const {
    return {centre_x_ - focal_ * point.x / point.z, centre_y_ + focal_ * point.y / point.z, -point.z};
  }

  const Mesh* mesh_;
  ImageSize size_;
  std::vector<Vec3> vertices_, projected_;
  float focal_ = 1, centre_x_ = 0, centre_y_ = 0;  // In pixels.
};

}  // namespace tacit::synthetic
