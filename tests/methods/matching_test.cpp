// Nearest-neighbour flow against brute force, its errors, and its picture.
#include <set>

#include "data/pairs/synthetic/generator.h"
#include "engine/cpu/cpu_backend.h"
#include "engine/random.h"
#include "methods/dense/match_picture.h"
#include "methods/dense/matching.h"
#include "tests/support/catch.h"

namespace tacit {
namespace {

struct OnCpu {
  SingleProcess world;
  std::unique_ptr<Backend> backend = make_cpu_backend(world, {.threads = 1});
  Matcher matcher{*backend};
};

struct Map {
  ImageSize size;
  std::vector<float> values;
  std::vector<uint8_t> mask;

  FeatureMap view() const { return {size, values, mask}; }
};

Map random_map(ImageSize size, int channels, double foreground, float mean, Random& random) {
  Map map{size, std::vector<float>(size.pixels() * channels), std::vector<uint8_t>(size.pixels())};
  for (float& value : map.values) value = mean + random.normal();
  for (uint8_t& flag : map.mask) flag = random.chance(foreground) ? 1 : 0;
  return map;
}

// Unit vectors that turn with the position in a scene, of which the map shows the part from (left, top) on.
Map smooth_map(ImageSize size, int left, int top) {
  Map map{size};
  for (int pixel = 0; pixel < size.pixels(); ++pixel) {
    for (const int position : {pixel % size.width + left, pixel / size.width + top}) {
      const float angle = static_cast<float>(position) / 20;
      map.values.insert(map.values.end(), {std::cos(angle), std::sin(angle)});
    }
  }
  return map;
}

TEST_CASE_METHOD(OnCpu, "matches are those of brute force, over several blocks and within the masks") {
  // With opposite means every product is negative, which padding with zeros would beat.
  const auto [channels, mean] = GENERATE(std::pair{16, 0.F}, std::pair{5, 3.F});
  Random random(0, "maps");
  const Map source = random_map({23, 29}, channels, 0.7, mean, random);
  const Map target = random_map({37, 31}, channels, 0.8, -mean, random);
  std::vector<float> expected(2 * source.size.pixels());
  for (int64_t p = 0; p < source.size.pixels(); ++p) {
    double best = -1e30;
    for (int64_t q = 0; q < target.size.pixels() && source.mask[p] == 1; ++q) {
      double product = 0;
      for (int c = 0; c < channels; ++c)
        product += 1. * source.values[p * channels + c] * target.values[q * channels + c];
      if (target.mask[q] == 0 || product <= best) continue;
      best = product;
      const int64_t down = q / 31 - p / 29;
      expected[2 * p] = static_cast<float>(q % 31 - p % 29);
      expected[2 * p + 1] = static_cast<float>(down);
    }
  }
  CHECK((matcher.flow(source.view(), target.view()) == expected));
  CHECK((matcher.flow(source.view(), target.view(), {100, 100}) == expected));

  const Map nothing = random_map({8, 8}, channels, 0, 0, random);
  CHECK((matcher.flow(source.view(), nothing.view(), {4, 4}) == std::vector<float>(expected.size())));
}

TEST_CASE_METHOD(OnCpu, "a smaller search gives flow in whole pixels, even where the mask is too thin for it") {
  Map source = smooth_map({24, 48}, 8, 4);
  source.mask.resize(source.size.pixels());
  for (int pixel = 0; pixel < source.size.pixels(); ++pixel) {
    source.mask[pixel] = pixel % 48 < 30 || pixel / 48 == 10 ? 1 : 0;  // The search skips that row.
  }
  Map target = smooth_map({24, 48}, 0, 0);
  target.mask = {};
  const std::vector<float> flow = matcher.flow(source.view(), target.view(), {12, 12});
  int wrong = 0;
  for (int64_t pixel = 0; pixel < int64_t{18} * 48; ++pixel) {  // Those below match beyond the target.
    const float on = source.mask[pixel];
    wrong += std::hypot(flow[2 * pixel] - 8 * on, flow[2 * pixel + 1] - 4 * on) > 1e-4F ? 1 : 0;
  }
  CHECK(wrong == 0);
}

TEST_CASE("end-point errors average over visible and over known foreground pixels") {
  const Pair pair{.size = {1, 5},
                  .source = {.mask = {1, 1, 1, 1, 0}},
                  .flow = {3, 4, 0, 1, 6, 6, unknown_flow, unknown_flow, 9, 9},
                  .visible = {1, 1, 0, 0, 0}};
  const EndPointError error = end_point_error(pair, std::vector<float>{0, 0, 0, 0, 1, -6, 0, 0, 0, 0});
  CHECK(error.visible == Approx((5 + 1) / 2.));
  CHECK(error.all == Approx((5 + 1 + 13) / 3.));

  MeanEndPointError mean;
  CHECK(std::isnan(mean.mean().visible));
  mean.add({1, 2});
  mean.add({NAN, 6});
  CHECK(mean.mean().visible == 1);
  CHECK(mean.mean().all == 4);
}

TEST_CASE_METHOD(OnCpu, "patches find a shift of noise, however bright other patches are") {
  Pair pair{.size = {20, 30}};
  Random random(0, "noise");
  for (int i = 0; i < pair.size.rgb_bytes(); ++i) pair.source.rgb.push_back(random.below(i % 90 < 45 ? 50 : 256));
  pair.target.rgb = pair.source.rgb;
  std::shift_right(pair.target.rgb.begin(), pair.target.rgb.end(), int64_t{3} * (30 + 2));
  pair.source.mask = pair.target.mask = std::vector<uint8_t>(pair.size.pixels(), 1);
  const std::vector<float> flow = patch_flow(matcher, pair);
  int wrong = 0;
  for (int64_t y = 4; y < 15; ++y) {
    for (int64_t x = 4; x < 24; ++x) wrong += flow[2 * (30 * y + x)] != 2 || flow[2 * (30 * y + x) + 1] != 1 ? 1 : 0;
  }
  CHECK(wrong == 0);
}

TEST_CASE_METHOD(OnCpu, "true places at rest match rendered pairs to within the search's pixels") {
  const auto pairs = PairGenerator(2).pairs({.count = 6, .held_out = true});
  MeanEndPointError floor, coarse, still;
  for (int i = 0; i < pairs->size(); ++i) {
    const Pair pair = pairs->pair(i);
    floor.add(end_point_error(pair, rest_flow(matcher, pair)));
    coarse.add(end_point_error(pair, rest_flow(matcher, pair, {48, 32})));
    still.add(end_point_error(pair, zero_flow(pair)));
  }
  // Rounding to a whole pixel alone costs 0.38 of one.
  CHECK(floor.mean().visible == Approx(0.45).margin(0.1));
  CHECK(coarse.mean().visible < 1);
  CHECK(still.mean().visible > 5);
}

TEST_CASE("the picture shows both images, equal features in one colour, and the warped target") {
  const ImageSize size = {128, 40};  // Each panel is enlarged to 80 pixels, and they start 84 apart.
  const Map source = smooth_map(size, 5, 0), target = smooth_map(size, 0, 0);
  std::vector<uint8_t> first(size.rgb_bytes(), 7), second;
  std::vector<float> flow;
  for (int pixel = 0; pixel < size.pixels(); ++pixel) {
    second.insert(second.end(), {static_cast<uint8_t>(pixel % 40), static_cast<uint8_t>(pixel / 40), 0});
    flow.insert(flow.end(), {5, 0});
  }
  const Picture picture = match_picture({first, source.view()}, {second, target.view()}, flow);
  REQUIRE(picture.size == ImageSize{256, 5 * 84 - 4});
  using Colour = std::array<int, 3>;
  const auto at = [&](int panel, int x, int y) {
    const uint8_t* rgb = picture.pixels().at(int64_t{2} * y + 1, 84 * panel + 2 * x + 1);
    return Colour{rgb[0], rgb[1], rgb[2]};
  };
  int wrong = 0, under_lines = 0;
  std::set<Colour> feature_colours;
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x + 5 < size.width; ++x) {
      under_lines += at(0, x, y) != Colour{7, 7, 7} || at(1, x, y) != Colour{x, y, 0} ? 1 : 0;
      wrong += at(2, x, y) != at(3, x + 5, y) || at(4, x, y) != Colour{x + 5, y, 0} ? 1 : 0;
      feature_colours.insert(at(2, x, y));
    }
  }
  CHECK(wrong == 0);
  CHECK(under_lines == Approx(500).margin(400));
  CHECK(feature_colours.size() > 1000);
}

}  // namespace
}  // namespace tacit
