#include "data/pairs/synthetic/render.h"

#include <optional>

namespace tacit::synthetic {
namespace {

constexpr float hiding_depth = 0.01F;  // A surface that is nearer by less hides nothing.

struct Hit {
  std::array<float, 3> weights;  // In space, not on the screen.
  float depth;
};

struct ScreenTriangle {
  ScreenTriangle(const std::vector<Vec3>& projected, const Triangle& corners)
      : a(projected[corners[0]]), b(projected[corners[1]]), c(projected[corners[2]]) {
    for (const Vec3& corner : {a, b, c}) bounds.add(corner);
  }

  // Both triangles at an edge compute the same area for it, so no ray slips between them.
  std::optional<Hit> hit(float x, float y) const {
    const auto area = [&](const Vec3& p, const Vec3& q) { return (p.x - x) * (q.y - y) - (p.y - y) * (q.x - x); };
    const float u = area(b, c), v = area(c, a), w = area(a, b);
    if ((std::min({u, v, w}) < 0) == (std::max({u, v, w}) > 0)) return {};  // Outside, or it has no area.
    const float wa = u / a.z, wb = v / b.z, wc = w / c.z, scale = 1 / (wa + wb + wc);
    return Hit{{wa * scale, wb * scale, wc * scale}, (u + v + w) * scale};
  }

  Vec3 a, b, c;
  Bounds bounds;
};

// For positions in the image, which are at least -0.5.
int nearest_pixel(float position, int side) { return std::clamp(static_cast<int>(position + 1.5F) - 1, 0, side - 1); }

}  // namespace

Rendering::Rendering(const Mesh& mesh, std::vector<Vec3> vertices, const Viewpoint& viewpoint, ImageSize size)
    : mesh_(&mesh), size_(size), vertices_(std::move(vertices)) {
  Bounds bounds, seen;
  for (const Vec3& vertex : vertices_) bounds.add(vertex);
  const Matrix turn = rotation({0, 0, 1}, viewpoint.roll) * rotation({1, 0, 0}, viewpoint.elevation) *
                      rotation({0, 1, 0}, -viewpoint.azimuth);
  const Vec3 eye = turn * bounds.centre() + Vec3{0, 0, viewpoint.distance * length(bounds.extent()) / 2};
  for (Vec3& vertex : vertices_) {
    vertex = turn * vertex - eye;
    seen.add(project(vertex));
  }
  const auto width = static_cast<float>(size.width - 1), height = static_cast<float>(size.height - 1);
  focal_ = viewpoint.fill * std::min(width / seen.extent().x, height / seen.extent().y);
  centre_x_ = viewpoint.across * (width - focal_ * seen.extent().x) - focal_ * seen.low.x;
  centre_y_ = viewpoint.down * (height - focal_ * seen.extent().y) - focal_ * seen.low.y;
  projected_.reserve(vertices_.size());
  for (const Vec3& vertex : vertices_) projected_.push_back(project(vertex));
}

std::vector<SurfacePoint> Rendering::rasterize() const {
  std::vector<SurfacePoint> points(size_.pixels());
  std::vector<float> depths(size_.pixels(), infinity);
  for (int32_t t = 0; t < std::ssize(mesh_->triangles); ++t) {
    const ScreenTriangle triangle(projected_, mesh_->triangles[t]);
    const auto& [low, high] = triangle.bounds;
    const int left = std::max(static_cast<int>(low.x + 0.999F), 0), top = std::max(static_cast<int>(low.y + 0.999F), 0);
    const int right = std::min(static_cast<int>(high.x), size_.width - 1);
    const int bottom = std::min(static_cast<int>(high.y), size_.height - 1);
    for (int y = top; y <= bottom; ++y) {
      for (int x = left; x <= right; ++x) {
        const int64_t pixel = int64_t{y} * size_.width + x;
        const std::optional<Hit> hit = triangle.hit(static_cast<float>(x), static_cast<float>(y));
        if (!hit || hit->depth >= depths[pixel]) continue;
        depths[pixel] = hit->depth;
        points[pixel] = {t, hit->weights};
      }
    }
  }
  return points;
}

std::vector<uint8_t> Rendering::visible(std::span<const Vec3> points) const {
  // A linked list of the points in each pixel, and the depth of the farthest.
  std::vector<int32_t> first(size_.pixels(), -1), next(points.size());
  std::vector<float> farthest(size_.pixels());
  std::vector<uint8_t> visible(points.size());
  for (int32_t i = 0; i < std::ssize(points); ++i) {
    const auto [x, y, depth] = points[i];
    visible[i] = x >= -0.5F && x + 0.5F < size_.width && y >= -0.5F && y + 0.5F < size_.height;
    if (!visible[i]) continue;
    const int64_t pixel = int64_t{nearest_pixel(y, size_.height)} * size_.width + nearest_pixel(x, size_.width);
    next[i] = first[pixel];
    first[pixel] = i;
    farthest[pixel] = std::max(farthest[pixel], depth);
  }
  for (const Triangle& corners : mesh_->triangles) {
    const ScreenTriangle triangle(projected_, corners);
    const auto& [low, high] = triangle.bounds;
    const int left = nearest_pixel(low.x, size_.width), right = nearest_pixel(high.x, size_.width);
    for (int y = nearest_pixel(low.y, size_.height); y <= nearest_pixel(high.y, size_.height); ++y) {
      for (int64_t pixel = int64_t{y} * size_.width + left; pixel <= int64_t{y} * size_.width + right; ++pixel) {
        if (farthest[pixel] - hiding_depth <= low.z) continue;
        for (int32_t i = first[pixel]; i >= 0; i = next[i]) {
          const std::optional<Hit> hit = triangle.hit(points[i].x, points[i].y);
          if (hit && hit->depth < points[i].z - hiding_depth) visible[i] = 0;
        }
      }
    }
  }
  return visible;
}

}  // namespace tacit::synthetic
