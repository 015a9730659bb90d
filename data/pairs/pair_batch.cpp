#include "data/pairs/pair_batch.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "data/pairs/fields.h"

namespace tacit {
namespace {

constexpr int64_t half = Partners::count, centres = Geodesics::centre_count;
constexpr float least_apart = 0.15F;  // Along the surface, for a point to serve as a negative.
constexpr int64_t anchors_a_pair = 512, places_an_anchor = 24;
constexpr float nearest_wrong = 1, farthest_wrong = 32;  // From a match, in pixels.

struct Point {
  float x, y;
};

Point keypoint(const PairSide& side, int64_t i) {
  return {side.geodesics.keypoints[2 * i], side.geodesics.keypoints[2 * i + 1]};
}

// The nearest one, as a blend would mix the flows on the two sides of an edge.
int64_t pixel_at(Point point, ImageSize size) {
  return std::clamp<int64_t>(std::lround(point.y), 0, size.height - 1) * size.width +
         std::clamp<int64_t>(std::lround(point.x), 0, size.width - 1);
}

// Gathers the rows of each array.
class Labels {
 public:
  void add(const char* name, std::span<const float> values) {
    std::vector<float>& all = values_[name];
    all.insert(all.end(), values.begin(), values.end());
  }
  void add(const char* name, Point point) { add(name, std::array{point.x, point.y}); }
  void add(const char* name, float value) { values_[name].push_back(value); }

  NamedArrays shaped(const std::map<std::string, Shape>& shapes) const {
    NamedArrays arrays;
    for (const auto& [name, values] : values_) arrays[name] = Array::of(shapes.at(name), values);
    return arrays;
  }

 private:
  std::map<std::string, std::vector<float>> values_;
};

void add_matches(const Pair& pair, Labels& labels) {
  std::vector<float> matches = pair.flow;
  for (int64_t y = 0, i = 0; y < pair.size.height; ++y) {
    for (int64_t x = 0; x < pair.size.width; ++x) {
      matches[i++] += static_cast<float>(x);
      matches[i++] += static_cast<float>(y);
    }
  }
  labels.add("matches", matches);
  labels.add("visible", std::vector<float>(pair.visible.begin(), pair.visible.end()));
}

void add_triplets(const Pair& pair, const Partners& partners, Labels& labels) {
  const auto add_match = [&](int64_t i) {
    const Point point = keypoint(pair.source, i);
    const int64_t pixel = pixel_at(point, pair.size);
    labels.add("candidates", Point{point.x + pair.flow[2 * pixel], point.y + pair.flow[2 * pixel + 1]});
  };
  const auto seen = [&](int64_t i) { return pair.visible[pixel_at(keypoint(pair.source, i), pair.size)] != 0; };
  for (int64_t i = 0; i < half; ++i) {
    const int64_t other = partners.negative[i];
    const bool apart = pair.source.geodesics.matrix[i * half + other] > least_apart;
    labels.add("anchors", keypoint(pair.source, i));
    labels.add("triplet_weights", apart && seen(i) && seen(half + other) ? 1.F : 0.F);
    add_match(i);
  }
  for (int64_t i = 0; i < half; ++i) add_match(half + partners.negative[i]);
}

void add_geodesics(const PairSide& side, const PairSide& other, const Partners& partners, Labels& labels) {
  const Geodesics& own = side.geodesics;
  for (int64_t i = 0; i < half; ++i) {
    const float first = own.matrix[i * half + partners.first[i]], second = own.matrix[i * half + partners.second[i]];
    labels.add("triples", keypoint(side, i));
    labels.add("signs", first <= 0 || second <= 0 ? 0.F : first < second ? 1.F : -1.F);
  }
  for (const Permutation& order : {partners.first, partners.second}) {
    for (int64_t i = 0; i < half; ++i) labels.add("triples", keypoint(side, half + order[i]));
  }
  labels.add("centres", own.centres);
  labels.add("geodesics", own.maps);
  labels.add("cross_centres", own.cross_centres);
  labels.add("cross_geodesics", other.geodesics.cross_maps);
}

// Keypoints for a pair without geodesics: visible pixels, and their distances across the image. The longer side
// counts as 3 units, so a negative lies a twentieth of it away or more.
void draw_keypoints(Pair& pair, Random random) {
  std::vector<int64_t> seen;
  for (int64_t pixel = 0; pixel < pair.size.pixels(); ++pixel) {
    if (pair.visible[pixel] != 0) seen.push_back(pixel);
  }
  Geodesics& drawn = pair.source.geodesics = {};
  for (int64_t i = 0; i < 2 * half; ++i) {
    const auto [y, x] = std::div(seen.empty() ? 0 : seen[random.below(std::ssize(seen))], int64_t{pair.size.width});
    drawn.keypoints.insert(drawn.keypoints.end(), {static_cast<float>(x), static_cast<float>(y)});
  }
  const float unit = static_cast<float>(std::max(pair.size.height, pair.size.width)) / 3;
  for (int64_t i = 0; i < half; ++i) {
    for (int64_t j = 0; j < half; ++j) {
      const Point a = keypoint(pair.source, i), b = keypoint(pair.source, half + j);
      drawn.matrix.push_back(std::sqrt((a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y)) / unit);
    }
  }
}

// Visible pixels, each with its match and with wrong places around that. Their distances from it are spread evenly in
// the logarithm, as a match must beat both the pixel beside it and those far off.
void add_contrasts(const Pair& pair, Random random, Labels& labels) {
  const std::vector<int32_t> seen = PixelRows({}, pair.visible, pair.size).pixels;
  std::vector<float> places;
  for (int64_t i = 0; i < anchors_a_pair; ++i) {
    const int64_t pixel = seen.empty() ? 0 : seen[random.below(std::ssize(seen))];
    const auto [row, column] = std::div(pixel, int64_t{pair.size.width});
    const Point anchor{static_cast<float>(column), static_cast<float>(row)};
    const Point match{anchor.x + pair.flow[2 * pixel], anchor.y + pair.flow[2 * pixel + 1]};
    labels.add("anchors", anchor);
    labels.add("weights", seen.empty() ? 0.F : 1.F);
    places.insert(places.end(), {match.x, match.y});
    for (int64_t j = 1; j < places_an_anchor; ++j) {
      const float distance =
          nearest_wrong * std::pow(farthest_wrong / nearest_wrong, static_cast<float>(random.uniform()));
      const auto angle = static_cast<float>(random.uniform(0, 2 * std::numbers::pi));
      // Beyond an edge it would be clamped, perhaps onto the match.
      const auto moved = [](float from, float by, int side) {
        return from + by < 0 || from + by > static_cast<float>(side - 1) ? from - by : from + by;
      };
      places.insert(places.end(), {moved(match.x, distance * std::cos(angle), pair.size.width),
                                   moved(match.y, distance * std::sin(angle), pair.size.height)});
    }
  }
  labels.add("places", places);
}

// Keeps the largest and the smallest of the three.
std::array<float, 3> with_hue_turned(std::array<float, 3> rgb, float turns) {
  const auto [r, g, b] = rgb;
  const float high = std::max({r, g, b}), range = high - std::min({r, g, b});
  if (range == 0) return rgb;
  const float sixths = (high == r   ? (g - b) / range
                        : high == g ? 2 + (b - r) / range
                                    : 4 + (r - g) / range) +
                       6 * turns;
  for (int c = 0; c < 3; ++c) {
    const float from_own = std::abs(sixths - 2 * static_cast<float>(c));  // Red, green and blue lie at 0, 2 and 4.
    rgb[c] = high - range * std::clamp(std::min(from_own, 6 - from_own) - 1, 0.F, 1.F);
  }
  return rgb;
}

void change_colours(PairSide& side, Random& random) {
  const auto brightness = static_cast<float>(255 * random.uniform(-0.1, 0.1));
  const auto contrast = static_cast<float>(random.uniform(0.8, 1.2));
  const auto turns = static_cast<float>(random.uniform(-0.02, 0.02));
  const int64_t pixels = std::ssize(side.mask);
  std::array<int64_t, 3> sums{};
  for (int64_t i = 0; i < 3 * pixels; ++i) sums[i % 3] += side.rgb[i];
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    if (side.mask[pixel] == 0) continue;
    uint8_t* bytes = &side.rgb[3 * pixel];
    std::array<float, 3> rgb{};
    for (int c = 0; c < 3; ++c) {
      const float mean = static_cast<float>(sums[c]) / static_cast<float>(pixels);
      rgb[c] = mean + brightness + contrast * (static_cast<float>(bytes[c]) - mean);
    }
    rgb = with_hue_turned(rgb, turns);
    for (int c = 0; c < 3; ++c) bytes[c] = static_cast<uint8_t>(std::lrint(std::clamp(rgb[c], 0.F, 255.F)));
  }
}

void apply_gains(PairSide& side, const std::vector<float>& gains) {
  for (size_t i = 0; i < side.levels.size() && !gains.empty(); ++i) {
    side.levels[i] = std::min(side.levels[i] * gains[i % gains.size()], 1.F);
  }
}

// [2 pairs, height, width, bands]: all the sources, and then all the targets.
template <class Level>
Array images_of(std::span<const Pair> pairs, std::vector<Level> PairSide::*pixels) {
  std::vector<Level> all;
  for (const auto side : {&Pair::source, &Pair::target}) {
    for (const Pair& pair : pairs) std::ranges::copy(pair.*side.*pixels, std::back_inserter(all));
  }
  const Pair& first = pairs.front();
  return Array::of({2 * std::ssize(pairs), first.size.height, first.size.width, first.source.bands()}, all);
}

Array images_of(std::span<const Pair> pairs) {
  return pairs.front().source.levels.empty() ? images_of(pairs, &PairSide::rgb) : images_of(pairs, &PairSide::levels);
}

}  // namespace

Partners::Partners(uint64_t seed, int64_t step)
    : negative(count, {seed, "negative partner", static_cast<uint64_t>(step)}),
      first(count, {seed, "first partner", static_cast<uint64_t>(step)}),
      second(count, {seed, "second partner", static_cast<uint64_t>(step)}) {}

NamedArrays label_pairs(std::span<const Pair> pairs, const Partners& partners, bool geodesics) {
  Labels labels;
  for (const Pair& pair : pairs) {
    add_matches(pair, labels);
    add_triplets(pair, partners, labels);
    if (geodesics) add_geodesics(pair.source, pair.target, partners, labels);
  }
  for (const Pair& pair : pairs) {
    if (geodesics) add_geodesics(pair.target, pair.source, partners, labels);
  }
  const ImageSize size = pairs.front().size;
  const int64_t rows = std::ssize(pairs), pixels = size.pixels();
  NamedArrays arrays = labels.shaped({{"matches", {rows, pixels, 2}},
                                      {"visible", {rows, pixels}},
                                      {"anchors", {rows, half, 2}},
                                      {"candidates", {rows, 2 * half, 2}},
                                      {"triplet_weights", {rows, half}},
                                      {"triples", {2 * rows, 3 * half, 2}},
                                      {"signs", {2 * rows, half}},
                                      {"centres", {2 * rows, centres, 2}},
                                      {"geodesics", {2 * rows, pixels, centres}},
                                      {"cross_centres", {2 * rows, centres, 2}},
                                      {"cross_geodesics", {2 * rows, pixels, centres}}});
  arrays["images"] = images_of(pairs);
  return arrays;
}

NamedArrays label_contrasts(std::span<const Pair> pairs, uint64_t seed, int64_t step, int64_t first_row) {
  Labels labels;
  const int64_t rows = std::ssize(pairs);
  for (int64_t i = 0; i < rows; ++i) add_contrasts(pairs[i], Random(seed, "contrasts", step, first_row + i), labels);
  NamedArrays arrays = labels.shaped({{"anchors", {rows, anchors_a_pair, 2}},
                                      {"weights", {rows, anchors_a_pair}},
                                      {"places", {rows, anchors_a_pair * places_an_anchor, 2}}});
  arrays["images"] = images_of(pairs);
  return arrays;
}

NamedArrays PairStream::at(int64_t step, Ranks ranks) const {
  const auto [epoch, step_in_epoch] = std::div(step, pairs->size() / batch);
  const Permutation order(pairs->size(), Random(seed, "order of pairs", epoch));
  const int64_t rows = batch / ranks.count;
  std::vector<Pair> mine;
  for (int64_t row = ranks.rank * rows; std::ssize(mine) < rows; ++row) {
    Pair& pair = mine.emplace_back(pairs->pair(order[step_in_epoch * batch + row]));
    if (!geodesics && !contrasts) draw_keypoints(pair, Random(seed, "keypoints", step, row));
    Random colours(seed, "colours", step, row);
    for (PairSide* side : {&pair.source, &pair.target}) {
      if (augment) gain ? apply_gains(*side, draw_gains(*gain, colours)) : change_colours(*side, colours);
      black_out(*side);
    }
  }
  if (contrasts) return label_contrasts(mine, seed, step, ranks.rank * rows);
  return label_pairs(mine, Partners(seed, step), geodesics);
}

void black_out(PairSide& side) {
  const int bands = side.bands();
  for (size_t pixel = 0; pixel < side.mask.size(); ++pixel) {
    if (side.mask[pixel] != 0) continue;
    std::fill_n(&side.rgb[3 * pixel], 3, 0);
    if (!side.levels.empty()) std::fill_n(&side.levels[bands * pixel], bands, 0);
  }
}

}  // namespace tacit
