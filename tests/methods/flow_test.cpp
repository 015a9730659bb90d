// The steps from features to a dense flow, each on features whose true flow is known.
#include "engine/random.h"
#include "methods/dense/flow_refinement.h"
#include "methods/dense/mutual_check.h"
#include "methods/dense/pyramid_flow.h"
#include "methods/dense/window_search.h"
#include "tests/support/catch.h"

namespace tacit {
namespace {

// A grey image, whose features are waves of a scene that it shows from (left, top) on.
DescribedImage waves(ImageSize size, float left, float top) {
  constexpr int count = 8;
  DescribedImage image{{.rgb = std::vector<uint8_t>(size.rgb_bytes()), .mask = std::vector<uint8_t>(size.pixels(), 1)},
                       size};
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) {
      Random random(0, "waves");
      for (int i = 0; i < count; ++i) {
        const double across = random.uniform(-0.9, 0.9), down = random.uniform(-0.9, 0.9);
        const double phase = across * (x + 1. * left) + down * (y + 1. * top);
        for (const double value : {std::cos(phase), std::sin(phase)}) {
          image.features.push_back(static_cast<float>(value / std::sqrt(count)));
        }
      }
    }
  }
  return image;
}

std::vector<float> uniform_flow(ImageSize size, float across, float down) {
  std::vector<float> flow;
  for (int64_t i = 0; i < size.pixels(); ++i) flow.insert(flow.end(), {across, down});
  return flow;
}

float largest_miss(std::span<const float> flow, float across, float down) {
  float most = 0;
  for (size_t i = 0; i < flow.size(); i += 2) most = std::max(most, std::hypot(flow[i] - across, flow[i + 1] - down));
  return most;
}

TEST_CASE("windows that lie anywhere around the truth agree on it, even where the source says nothing") {
  DescribedImage source = waves({20, 27}, 11, 6);
  const DescribedImage target = waves({35, 50}, 0, 0);
  for (int64_t y = 6; y < 14; ++y) std::fill_n(&source.features[(y * 27 + 9) * 16], 8 * 16, 0.F);
  const int side = GENERATE(8, 24);
  Random random(0, "guesses");
  std::vector<float> guess = uniform_flow(source.size, 11, 6);
  for (float& move : guess) move += static_cast<float>(random.below(side - 3) + 2 - side / 2.);
  CHECK(largest_miss(search_windows(source.side(), target.side(), guess, side, {}), 11, 6) < 0.5);
}

TEST_CASE("a search within a radius is brute force over that disc and the masks") {
  Random random(0, "maps");
  DescribedImage source = waves({13, 17}, 0, 0), target = waves({15, 12}, 0, 0);
  for (DescribedImage* image : {&source, &target}) {
    for (float& value : image->features) value = random.normal();
    for (uint8_t& flag : image->mask) flag = random.chance(0.8) ? 1 : 0;
  }
  const float radius = GENERATE(0.F, 2.5F, 5.F);
  std::vector<float> expected(2 * source.size.pixels());
  for (int64_t p = 0; p < source.size.pixels(); ++p) {
    double best = -1e30;
    for (int64_t q = 0; q < target.size.pixels() && source.mask[p] == 1; ++q) {
      const int64_t across = q % 12 - p % 17, down = q / 12 - p / 17;
      double product = 0;
      for (int c = 0; c < 16; ++c) product += 1. * source.features[p * 16 + c] * target.features[q * 16 + c];
      if (target.mask[q] == 0 || std::hypot(across, down) > radius || product <= best) continue;
      best = product;
      expected[2 * p] = static_cast<float>(across);
      expected[2 * p + 1] = static_cast<float>(down);
    }
  }
  CHECK(flow_within({radius, source.size, target.size}, source.side().features, target.side().features) == expected);
}

TEST_CASE("a match is dropped if it leaves the target, does not lead back, or stands alone") {
  const ImageSize size{40, 50};
  DescribedImage image = waves(size, 0, 0);
  const auto at = [](int64_t x, int64_t y) { return y * 50 + x; };
  std::vector<float> forward = uniform_flow(size, 2, 0), backward = uniform_flow(size, -2.4F, 0.3F);
  backward[2 * at(12, 5)] = 1;
  forward[2 * at(20, 20)] = 9;
  backward[2 * at(29, 20)] = -9;
  image.mask[at(30, 30)] = 0;
  std::vector<uint8_t> expected(size.pixels(), 1);
  for (int y = 0; y < size.height; ++y) expected[at(48, y)] = expected[at(49, y)] = 0;
  for (const int64_t pixel : {at(10, 5), at(27, 20), at(30, 30), at(28, 30)}) expected[pixel] = 0;
  std::vector<uint8_t> kept = mutual_matches(image.side().features, image.side().features, forward, backward);
  CHECK(kept == expected);
  drop_islands(kept, forward, size);
  expected[at(20, 20)] = 0;
  CHECK(kept == expected);
}

TEST_CASE("a dropped pixel takes the flow from its own side of an edge, though the other is nearer") {
  DescribedImage image = waves({1, 20}, 0, 0);
  std::fill_n(image.rgb.begin(), 3 * 4, 255);
  std::vector<uint8_t> kept(20);
  kept.front() = kept.back() = 1;
  std::vector<float> flow = uniform_flow(image.size, 50, 50), expected = uniform_flow(image.size, -7, -7);
  std::fill_n(expected.begin(), 2 * 4, 3.F);
  flow[0] = flow[1] = 3;
  flow[38] = flow[39] = -7;
  fill_dropped(flow, kept, image.side(), 0);
  CHECK(flow == expected);
}

TEST_CASE("the rim of the kept pixels keeps its flow, and does not pass it on") {
  const DescribedImage image = waves({1, 8}, 0, 0);
  std::vector<float> flow{1, 1, 1, 1, 1, 1, 2, 2, 8, 8, 9, 9, 0, 0, 0, 0};
  fill_dropped(flow, std::vector<uint8_t>{1, 1, 1, 1, 1, 1, 0, 0}, image.side(), 2);
  CHECK(flow == std::vector<float>{1, 1, 1, 1, 1, 1, 2, 2, 8, 8, 9, 9, 2, 2, 2, 2});
}

TEST_CASE("a parabola finds the peak between pixels") {
  const DescribedImage source = waves({6, 7}, 3.3F, 2), target = waves({12, 13}, 0, 0);
  std::vector<float> flow = uniform_flow(source.size, 3, 2), back = flow;
  interpolate_peaks(flow, source.side().features, target.side().features);
  CHECK(largest_miss(flow, 3.3F, 2) < 0.15);
  interpolate_peaks(back, waves(source.size, 3, 1.7F).side().features, target.side().features);
  CHECK(largest_miss(back, 3, 1.7F) < 0.15);
}

TEST_CASE("refinement finds a fraction of a pixel, and ignores the features of dropped pixels") {
  DescribedImage source = waves({20, 24}, 3.3F, 1.6F);
  const DescribedImage target = waves({26, 30}, 0, 0), decoy = waves(source.size, 2.6F, 2.3F);
  std::vector<uint8_t> kept = source.mask;
  for (int64_t pixel = 6 * 24; pixel < 12 * 24; ++pixel) {
    kept[pixel] = 0;
    std::copy_n(&decoy.features[16 * pixel], 16, &source.features[16 * pixel]);
  }
  std::vector<float> flow = uniform_flow(source.size, 3, 2);
  refine_flow(flow, kept, source.side(), target.side().features);
  CHECK(largest_miss(flow, 3.3F, 1.6F) < 0.05);
}

TEST_CASE("a resized flow leads to the same places, where the two images grow unequally") {
  const std::vector<float> flow = resized_flow(uniform_flow({4, 5}, 1, -2), {{{4, 5}, {6, 7}}}, {{{8, 10}, {18, 14}}});
  for (int64_t y = 0; y < 8; ++y) {
    CHECK(std::abs(flow[2 * (10 * y + 3)] - 2) < 1e-5);
    CHECK(std::abs(y + 0.5 + flow[2 * (10 * y + 3) + 1] - 3 * ((y + 0.5) / 2 - 2)) < 1e-5);
  }
}

}  // namespace
}  // namespace tacit
