#include "data/pairs/synthetic/scene.h"

#include <numeric>

namespace tacit::synthetic {
namespace {

using Places = std::vector<GeodesicTable::Place>;

Rendering rendering_of(const Figure& figure, const Shot& shot, ImageSize size) {
  return {figure.body.mesh, posed_vertices(figure.body, shot.identity.physique, shot.pose), shot.viewpoint, size};
}

// The pixels that show the figure, and what each shows.
struct Foreground {
  Foreground(const Figure& figure, const Rendering& rendering) {
    const std::vector<SurfacePoint> all = rendering.rasterize();
    for (int64_t pixel = 0; pixel < std::ssize(all); ++pixel) {
      if (all[pixel].triangle < 0) continue;
      pixels.push_back(pixel);
      points.push_back(all[pixel]);
      places.push_back(figure.geodesics.place(figure.body.mesh, all[pixel]));
    }
  }
  int64_t size() const { return std::ssize(pixels); }

  std::vector<int64_t> pixels;
  std::vector<SurfacePoint> points;
  Places places;
};

PairSide paint(const Figure& figure, const Shot& shot, const Rendering& rendering, const Foreground& foreground,
               ImageSize size) {
  const Mesh& mesh = figure.body.mesh;
  const std::vector<Vec3> normals = vertex_normals(rendering.vertices(), mesh.triangles);
  const auto byte = [](float value) { return static_cast<uint8_t>(std::clamp(256 * value, 0.F, 255.F)); };
  PairSide side{.rgb = std::vector<uint8_t>(size.rgb_bytes()),
                .mask = std::vector<uint8_t>(size.pixels()),
                .rest = std::vector<float>(3 * size.pixels())};
  for (int64_t i = 0; i < foreground.size(); ++i) {
    const SurfacePoint& point = foreground.points[i];
    const Vec3 rest = mesh.at(point, mesh.vertices), limbs = mesh.at(point, figure.measurements.limbs);
    const Vec3 lit = shot.identity.outfit.colour(figure.measurements, rest, limbs) *
                     shot.light.on(normalized(mesh.at(point, normals)));
    const int64_t pixel = foreground.pixels[i];
    side.mask[pixel] = 1;
    std::ranges::copy(std::array{byte(lit.x), byte(lit.y), byte(lit.z)}, &side.rgb[3 * pixel]);
    std::ranges::copy(std::array{rest.x, rest.y, rest.z}, &side.rest[3 * pixel]);
  }
  return side;
}

// Random pixels, whose (x, y) go to `coordinates`. None comes twice, unless the foreground has too few.
Places pick(const Foreground& foreground, int64_t count, int width, Random& random, std::vector<float>& coordinates) {
  std::vector<int32_t> order(foreground.size());
  std::iota(order.begin(), order.end(), 0);
  Places places;
  for (int64_t n = 0; n < count; ++n) {
    const int64_t taken = n % foreground.size();
    std::swap(order[taken], order[taken + random.below(foreground.size() - taken)]);
    const int64_t pixel = foreground.pixels[order[taken]], y = pixel / width;
    coordinates.insert(coordinates.end(), {static_cast<float>(pixel % width), static_cast<float>(y)});
    places.push_back(foreground.places[order[taken]]);
  }
  return places;
}

// [height, width, centres]
std::vector<float> distance_maps(const GeodesicTable& table, const Places& centres, const Foreground& to,
                                 ImageSize size) {
  std::vector<float> maps(size.pixels() * centres.size()), distances(to.size());
  for (size_t c = 0; c < centres.size(); ++c) {
    table.distances(centres[c], to.places, distances);
    for (int64_t i = 0; i < to.size(); ++i) maps[to.pixels[i] * centres.size() + c] = distances[i];
  }
  return maps;
}

Geodesics measure(const GeodesicTable& table, const Foreground& own, const Foreground& other, ImageSize size,
                  Random& random) {
  constexpr int64_t half = Geodesics::keypoint_count / 2;
  Geodesics out;
  const Places keypoints = pick(own, Geodesics::keypoint_count, size.width, random, out.keypoints);
  out.matrix.resize(half * half);
  for (int64_t i = 0; i < half; ++i) {
    table.distances(keypoints[i], std::span(keypoints).last(half), std::span(out.matrix).subspan(i * half, half));
  }
  out.maps = distance_maps(table, pick(own, Geodesics::centre_count, size.width, random, out.centres), own, size);
  out.cross_maps =
      distance_maps(table, pick(own, Geodesics::centre_count, size.width, random, out.cross_centres), other, size);
  return out;
}

}  // namespace

Identity draw_identity(Random& random) { return {draw_physique(random), draw_outfit(random)}; }

Shot draw_shot(const Identity& identity, float azimuth, Random& random) {
  const auto draw = [&](double low, double high) { return static_cast<float>(random.uniform(low, high)); };
  return {identity,
          draw_pose(random),
          {.azimuth = azimuth + draw(-30, 30),
           .elevation = draw(-10, 20),
           .roll = draw(-8, 8),
           .distance = draw(2.8, 5),
           .fill = draw(0.88, 1),
           .across = draw(0, 1),
           .down = draw(0, 1)},
          draw_light(random)};
}

std::optional<Pair> render_pair(const Figure& figure, const Shot& source, const Shot& target, ImageSize size,
                                double least_visible, Random& random) {
  const Rendering from = rendering_of(figure, source, size), to = rendering_of(figure, target, size);
  const Foreground in_source(figure, from);
  std::vector<Vec3> landings;
  landings.reserve(in_source.size());
  for (const SurfacePoint& point : in_source.points) landings.push_back(to.project(point));
  const std::vector<uint8_t> visible = to.visible(landings);
  if (std::ranges::count(visible, 1) < least_visible * in_source.size()) return {};
  const Foreground in_target(figure, to);
  if (in_source.size() == 0 || in_target.size() == 0) return {};

  Pair pair{size, paint(figure, source, from, in_source, size), paint(figure, target, to, in_target, size),
            std::vector<float>(2 * size.pixels()), std::vector<uint8_t>(size.pixels())};
  for (int64_t i = 0; i < in_source.size(); ++i) {
    const int64_t pixel = in_source.pixels[i], y = pixel / size.width;
    pair.flow[2 * pixel] = landings[i].x - static_cast<float>(pixel % size.width);
    pair.flow[2 * pixel + 1] = landings[i].y - static_cast<float>(y);
    pair.visible[pixel] = visible[i];
  }
  pair.source.geodesics = measure(figure.geodesics, in_source, in_target, size, random);
  pair.target.geodesics = measure(figure.geodesics, in_target, in_source, size, random);
  return pair;
}

}  // namespace tacit::synthetic
