// The pair generator, against ray casting, known geodesics and the relations between its own outputs.
#include <numeric>
#include <set>

#include "data/pairs/synthetic/generator.h"
#include "data/pairs/synthetic/scene.h"
#include "tests/support/catch.h"

namespace tacit::synthetic {
namespace {

const Figure& figure() {
  static const Figure built_in(built_in_body(), 2);
  return built_in;
}

std::shared_ptr<const PairSet> pairs(const SyntheticOptions& options) {
  static PairGenerator generator(2);
  return generator.pairs(options);
}

std::pair<Shot, Shot> shots(int seed) {
  Random random(seed, "shots");
  const auto azimuth = static_cast<float>(100 * seed);
  const Shot source = draw_shot(draw_identity(random), azimuth, random);
  return {source, draw_shot(draw_identity(random), azimuth, random)};
}

Pair pair_of(const Shot& source, const Shot& target, ImageSize size) {
  Random random(0, "labels");
  return render_pair(figure(), source, target, size, 0, random).value_or(Pair());
}

Vec3 rest_at(const PairSide& side, int64_t pixel) {
  return {side.rest[3 * pixel], side.rest[3 * pixel + 1], side.rest[3 * pixel + 2]};
}

// The first hit of the ray from the origin through `towards`, as a multiple of that. By Moeller and Trumbore's test.
float cast_ray(const std::vector<Vec3>& vertices, const Vec3& towards) {
  float nearest = infinity;
  for (const auto& [a, b, c] : figure().body.mesh.triangles) {
    const Vec3 ab = vertices[b] - vertices[a], ac = vertices[c] - vertices[a], back = vertices[a] * -1;
    const Vec3 p = cross(towards, ac), q = cross(back, ab);
    const float scale = 1 / dot(ab, p), u = dot(back, p) * scale, v = dot(towards, q) * scale;
    if (u >= -1e-4F && v >= -1e-4F && u + v <= 1 + 1e-4F) nearest = std::min(nearest, dot(ac, q) * scale);
  }
  return nearest;
}

// The table's distance minus the true one, between seeded corners of triangles.
std::vector<float> table_errors(const Mesh& mesh, int landmarks, const auto& true_distance) {
  const GeodesicTable table(mesh, 2, landmarks);
  Random random(0, "points");
  std::vector<float> errors(2000);
  for (float& error : errors) {
    const auto draw = [&] { return SurfacePoint{static_cast<int32_t>(random.below(std::ssize(mesh.triangles))), {1}}; };
    const SurfacePoint a = draw(), b = draw();
    table.distances(table.place(mesh, a), std::array{table.place(mesh, b)}, {&error, 1});
    error -= true_distance(mesh.at(a, mesh.vertices), mesh.at(b, mesh.vertices));
  }
  std::ranges::sort(errors);
  return errors;
}

TEST_CASE("the built-in body is one closed surface without handles") {
  const Body& body = figure().body;
  std::set<std::pair<int32_t, int32_t>> edges;
  std::vector<int32_t> piece(body.mesh.vertices.size());
  std::iota(piece.begin(), piece.end(), 0);
  const auto root = [&](int32_t v) {
    while (piece[v] != v) v = piece[v] = piece[piece[v]];
    return v;
  };
  for (const Triangle& triangle : body.mesh.triangles) {
    for (int i = 0; i < 3; ++i) {
      edges.emplace(triangle[i], triangle[(i + 1) % 3]);
      piece[root(triangle[i])] = root(triangle[0]);
    }
  }
  // Each edge is run through once in each direction.
  CHECK(edges.size() == 3 * body.mesh.triangles.size());
  CHECK(std::ranges::all_of(edges, [&](const auto& edge) { return edges.contains({edge.second, edge.first}); }));
  CHECK(std::ssize(piece) - std::ssize(edges) / 2 + std::ssize(body.mesh.triangles) == 2);
  CHECK(std::ranges::all_of(edges, [&](const auto& edge) { return root(edge.first) == root(0); }));

  Bounds bounds;
  for (const Vec3& vertex : body.mesh.vertices) bounds.add(vertex);
  CHECK(bounds.extent().y == Approx(1.7).margin(0.02));
  CHECK(piece.size() == Approx(3000).margin(500));
}

TEST_CASE("geodesics on a sphere are its great circles") {
  constexpr float radius = 0.5F, cell = 0.05F;
  const Mesh sphere = surface_nets([](const Vec3& p) { return length(p) - radius; },
                                   {{-0.61F, -0.62F, -0.63F}, {0.6F, 0.6F, 0.6F}}, cell);
  const auto arc = [](const Vec3& a, const Vec3& b) { return radius * std::atan2(length(cross(a, b)), dot(a, b)); };
  const float longest = 180 * degree * radius;

  const std::vector<float> all = table_errors(sphere, 4000, arc);
  CHECK(all.front() > -0.005F * longest);  // The mesh lies a little inside the sphere.
  CHECK(all.back() < 0.015F * longest);

  const std::vector<float> few = table_errors(sphere, 500, arc);
  const float spacing = 2 * radius * std::sqrt(180 * degree / 500);
  CHECK(std::max(-few.front(), few.back()) < 2 * spacing);
  CHECK(std::abs(few[few.size() / 2]) < 0.01F * longest);
}

TEST_CASE("a posed body is never mirrored, and keeps about its volume") {
  const auto volume = [](const std::vector<Vec3>& v) {
    float sum = 0;
    for (const auto& [a, b, c] : figure().body.mesh.triangles) sum += dot(v[a], cross(v[b], v[c])) / 6;
    return sum;
  };
  const float at_rest = volume(figure().body.mesh.vertices);
  REQUIRE(at_rest > 0.05F);
  Physique plain{};
  plain.lengths.fill(1);
  plain.girths.fill(1);
  for (int seed = 0; seed < 20; ++seed) {
    CHECK(volume(posed_vertices(figure().body, plain, shots(seed).first.pose)) == Approx(at_rest).epsilon(0.1));
  }

  // From the front, the figure's left is on the image's right, and its head is at the top.
  Shot front = shots(0).first;
  front.pose = {};
  front.viewpoint = {};
  const Pair pair = pair_of(front, front, {48, 48});
  int wrong = 0;
  for (int64_t pixel = 0; pixel < pair.size.pixels(); ++pixel) {
    const Vec3 rest = rest_at(pair.source, pixel);
    wrong += (rest.x > 0.3F && pixel % 48 < 24) || (rest.y > 1.5F && pixel / 48 > 12) ? 1 : 0;
  }
  CHECK(wrong == 0);
}

TEST_CASE("pixels and visibility agree with ray casting") {
  const Mesh& mesh = figure().body.mesh;
  const ImageSize size = {60, 40};
  const auto render = [&](const Shot& shot) {
    return Rendering(mesh, posed_vertices(figure().body, shot.identity.physique, shot.pose), shot.viewpoint, size);
  };
  int hidden = 0, seen = 0, wrong = 0;
  for (const int seed : {1, 2}) {
    const Rendering source = render(shots(seed).first), target = render(shots(seed).second);
    const std::vector<SurfacePoint> points = source.rasterize();
    std::vector<Vec3> landings, places;
    for (int64_t pixel = 0; pixel < size.pixels(); ++pixel) {
      const SurfacePoint& point = points[pixel];
      if (point.triangle < 0) continue;
      const int64_t row = pixel / size.width;
      const Vec3 projected = source.project(point);
      wrong += std::hypot(projected.x - pixel % size.width, projected.y - row) > 1e-3F ? 1 : 0;
      wrong += cast_ray(source.vertices(), mesh.at(point, source.vertices())) < 1 - 1e-4F ? 1 : 0;
      landings.push_back(target.project(point));
      places.push_back(mesh.at(point, target.vertices()));
    }
    const std::vector<uint8_t> visible = target.visible(landings);
    for (size_t i = 0; i < places.size(); ++i) {
      const float cover = (1 - cast_ray(target.vertices(), places[i])) * -places[i].z;
      wrong += std::abs(cover - 0.01F) > 1e-4F && (visible[i] == 1) != (cover < 0.01F) ? 1 : 0;
      ++(visible[i] == 1 ? seen : hidden);
    }
  }
  CHECK(wrong == 0);
  CHECK(seen > 200);
  CHECK(hidden > 50);
}

TEST_CASE("equal poses and cameras give zero flow and full visibility") {
  for (int seed = 0; seed < 5; ++seed) {
    const Pair pair = pair_of(shots(seed).first, shots(seed).first, {96, 64});
    CHECK(std::ranges::count(pair.source.mask, 1) > 500);
    CHECK((pair.visible == pair.source.mask));
    CHECK(std::ranges::all_of(pair.flow, [](float value) { return std::abs(value) < 1e-3F; }));
  }
}

TEST_CASE("forward and then backward flow returns visible pixels to their start") {
  const ImageSize size = {384, 256};
  for (int seed = 0; seed < 3; ++seed) {
    const auto [a, b] = shots(seed);
    const Pair forward = pair_of(a, b, size), backward = pair_of(b, a, size);
    std::vector<float> misses;  // Of pixels that land among four of one smooth piece of surface.
    for (int64_t pixel = 0; pixel < size.pixels(); ++pixel) {
      if (forward.visible[pixel] == 0) continue;
      const int64_t row = pixel / size.width;
      const Vec3 flow = {forward.flow[2 * pixel], forward.flow[2 * pixel + 1]};
      const float x = static_cast<float>(pixel % size.width) + flow.x, y = static_cast<float>(row) + flow.y;
      const int left = std::min(static_cast<int>(x), size.width - 2),
                top = std::min(static_cast<int>(y), size.height - 2);
      const int64_t first = int64_t{top} * size.width + left;
      Vec3 miss = flow;
      bool smooth = true;
      for (const auto& [dx, dy] : {std::pair{0, 0}, {1, 0}, {0, 1}, {1, 1}}) {
        const int64_t corner = first + int64_t{dy} * size.width + dx;
        const float weight = (1 - std::abs(x - (left + dx))) * (1 - std::abs(y - (top + dy)));
        miss += Vec3{backward.flow[2 * corner], backward.flow[2 * corner + 1]} * weight;
        smooth = smooth && backward.source.mask[corner] == 1 &&
                 length(rest_at(backward.source, corner) - rest_at(backward.source, first)) < 0.02F;
      }
      if (smooth) misses.push_back(length(miss));
    }
    std::ranges::sort(misses);
    REQUIRE(misses.size() > 0.75 * std::ranges::count(forward.visible, 1));
    CHECK(misses[misses.size() / 2] < 0.02F);
    CHECK(misses[misses.size() * 99 / 100] < 0.5F);
  }
}

TEST_CASE("labels measure along the surface between the pixels that they name") {
  const Pair pair = pairs({.count = 1})->pair(0);
  const auto pixel_of = [&](const std::vector<float>& points, int64_t i) {
    return static_cast<int64_t>(points.at(2 * i + 1) * pair.size.width + points.at(2 * i));
  };
  int wrong = 0, close = 0, detours = 0;
  const auto check = [&](float geodesic, const Vec3& a, const Vec3& b) {
    const float straight = length(a - b);
    wrong += geodesic <= 0 || geodesic < straight - 0.003F || geodesic > 3 ? 1 : 0;
    if (straight < 0.03F) wrong += geodesic > straight + 0.04F ? 1 : 0;  // About an edge more.
    close += straight < 0.03F ? 1 : 0;
    detours += geodesic > 2 * straight + 0.1F ? 1 : 0;  // As from foot to foot.
  };
  for (const auto& [own, other] : {std::pair{&pair.source, &pair.target}, {&pair.target, &pair.source}}) {
    const Geodesics& labels = own->geodesics;
    std::set<int64_t> keypoints;
    for (int i = 0; i < 256; ++i) keypoints.insert(pixel_of(labels.keypoints, i));
    CHECK(keypoints.size() == 256);
    CHECK(std::ranges::all_of(keypoints, [&](int64_t pixel) { return own->mask[pixel] == 1; }));
    for (int i = 0; i < 128 * 128; ++i) {
      check(labels.matrix.at(i), rest_at(*own, pixel_of(labels.keypoints, i / 128)),
            rest_at(*own, pixel_of(labels.keypoints, 128 + i % 128)));
    }
    const auto check_maps = [&](const std::vector<float>& centres, const std::vector<float>& maps, const PairSide& to) {
      for (int64_t i = 0; i < 4 * pair.size.pixels(); ++i) {
        if (to.mask[i / 4] == 1) check(maps.at(i), rest_at(*own, pixel_of(centres, i % 4)), rest_at(to, i / 4));
        wrong += to.mask[i / 4] == 0 && maps.at(i) != 0 ? 1 : 0;
      }
    };
    check_maps(labels.centres, labels.maps, *own);
    check_maps(labels.cross_centres, labels.cross_maps, *other);
  }
  CHECK(wrong == 0);
  CHECK(close > 50);
  CHECK(detours > 50);
}

TEST_CASE("a pair is a function of the options and its index") {
  const auto set = pairs({.count = 20, .seed = 3});
  const Pair pair = set->pair(7), again = PairGenerator(1).pairs({.count = 8, .seed = 3})->pair(7);
  CHECK((pair.source.rgb == again.source.rgb && pair.flow == again.flow));
  CHECK((pair.target.geodesics.cross_maps == again.target.geodesics.cross_maps));

  for (const auto& other : {pairs({.count = 20, .seed = 4}), pairs({.count = 20, .seed = 3, .held_out = true})}) {
    CHECK(other->fingerprint() != set->fingerprint());
    for (int i = 0; i < set->size(); ++i) CHECK((other->pair(i).source.mask != pair.source.mask));
  }
  CHECK_THROWS_WITH(pairs({.size = {8, 64}}), ContainsSubstring("--image-size is 8x64"));
}

TEST_CASE("pairs show two fifths of the source, and one person or two as asked") {
  using enum SyntheticOptions::Identities;
  // The mean difference between the hues of matching pixels, which light hardly changes.
  const auto hue_difference = [](SyntheticOptions::Identities identities) {
    const auto set = pairs({.count = 50, .identities = identities});
    double sum = 0, count = 0;
    for (int i = 0; i < set->size(); ++i) {
      const Pair pair = set->pair(i);
      CHECK(std::ranges::count(pair.visible, 1) >= 0.4 * std::ranges::count(pair.source.mask, 1));
      const auto hue = [](const uint8_t* rgb) { return normalized({1.F * rgb[0], 1.F * rgb[1], 1.F * rgb[2]}); };
      for (int64_t pixel = 0; pixel < pair.size.pixels(); ++pixel) {
        const int64_t to = pixel + std::lround(pair.flow[2 * pixel]) + 64 * std::lround(pair.flow[2 * pixel + 1]);
        if (pair.visible[pixel] == 0 || pair.target.mask.at(to) == 0) continue;
        sum += length(hue(&pair.source.rgb[3 * pixel]) - hue(&pair.target.rgb[3 * to]));
        ++count;
      }
    }
    return sum / count;
  };
  const double one = hue_difference(same), either = hue_difference(mixed), two = hue_difference(different);
  CHECK(1.4 * one < either);
  CHECK(1.2 * either < two);
}

}  // namespace
}  // namespace tacit::synthetic
