#include "methods/dense/match_picture.h"

#include <cmath>
#include <numbers>

#include "data/pairs/fields.h"
#include "evaluate/principal_components.h"

namespace tacit {
namespace {

constexpr int least_side = 256, gap = 4, line_count = 16;
constexpr int64_t most_samples = 1024;  // Of each image's pixels, to choose the projection and the lines from.
constexpr uint8_t paper = 48;

using Colour = std::array<uint8_t, 3>;

// Evenly spread over the foreground.
std::vector<int32_t> sample_pixels(const FeatureMap& map) {
  const std::vector<int32_t> all = PixelRows({}, map.mask, map.size).pixels;
  std::vector<int32_t> some(std::min(std::ssize(all), most_samples));
  for (size_t i = 0; i < some.size(); ++i) {
    // The golden ratio keeps the samples from lining up in columns.
    const double within = std::fmod(static_cast<double>(i) * std::numbers::phi, 1);
    some[i] = all[static_cast<size_t>((static_cast<double>(i) + within) * all.size() / some.size())];
  }
  return some;
}

// Features to colours, by their first three principal components.
class Projection {
 public:
  Projection(const FeatureMap& a, const FeatureMap& b) {
    std::vector<double> samples;
    for (const FeatureMap& map : {a, b}) {
      for (const int32_t pixel : sample_pixels(map)) {
        std::ranges::copy(map.values.subspan(pixel * map.channels(), map.channels()), std::back_inserter(samples));
      }
    }
    if (!samples.empty()) components_ = principal_components(samples, a.channels(), 3);
  }

  // Two standard deviations either way span a channel.
  Colour operator()(const float* feature) const {
    const auto& [mean, axes, variances] = components_;
    Colour colour{128, 128, 128};
    for (size_t c = 0; c < axes.size(); ++c) {
      double along = 0;
      for (size_t i = 0; i < mean.size(); ++i) along += (feature[i] - mean[i]) * axes[c][i];
      const double deviations = along / std::sqrt(std::max(variances[c], 1e-12));
      colour[c] = std::isnan(deviations) ? 0 : static_cast<uint8_t>(std::clamp(128 + 64 * deviations, 0., 255.));
    }
    return colour;
  }

 private:
  PrincipalComponents components_;
};

// `colour_of(pixel)` on the foreground, and black elsewhere.
std::vector<uint8_t> painted(const FeatureMap& map, const auto& colour_of) {
  std::vector<uint8_t> rgb(map.size.rgb_bytes());
  for (int64_t pixel = 0; pixel < map.size.pixels(); ++pixel) {
    if (map.is_foreground(pixel)) std::ranges::copy(colour_of(pixel), &rgb[3 * pixel]);
  }
  return rgb;
}

struct Point {
  int x, y;
};

Point point_of(int64_t pixel, ImageSize size) {
  return {static_cast<int>(pixel % size.width), static_cast<int>(pixel / size.width)};
}

// Each is the sample farthest from those before it.
std::vector<int32_t> spread_pixels(const FeatureMap& map) {
  const std::vector<int32_t> samples = sample_pixels(map);
  std::vector<int32_t> chosen;
  std::vector<double> distances(samples.size(), INFINITY);
  while (chosen.size() < std::min<size_t>(line_count, samples.size())) {
    chosen.push_back(samples[std::ranges::max_element(distances) - distances.begin()]);
    const Point last = point_of(chosen.back(), map.size);
    for (size_t i = 0; i < samples.size(); ++i) {
      const Point point = point_of(samples[i], map.size);
      distances[i] = std::min(distances[i], std::hypot(point.x - last.x, point.y - last.y));
    }
  }
  return chosen;
}

// Panels side by side, each enlarged `zoom` times.
class Canvas {
 public:
  Canvas(const std::vector<Pixels>& panels, int zoom) : zoom_(zoom), picture_{{0, -gap}} {
    for (const Pixels& panel : panels) {
      lefts_.push_back(picture_.size.width + gap);
      picture_.size = {std::max(picture_.size.height, zoom * panel.size.height),
                       lefts_.back() + zoom * panel.size.width};
    }
    picture_.rgb.assign(picture_.size.rgb_bytes(), paper);
    for (size_t i = 0; i < panels.size(); ++i) {
      const ImageSize size = {zoom * panels[i].size.height, zoom * panels[i].size.width};
      const std::vector<uint8_t> rgb =
          resize_nearest(std::span(panels[i].data, panels[i].size.rgb_bytes()), panels[i].size, size);
      for (int y = 0; y < size.height; ++y) {
        std::copy_n(Pixels{rgb.data(), size}.at(y, 0), 3 * size.width, at({lefts_[i], y}));
      }
    }
  }

  // From a pixel of the first panel to one of the second, with a dot at each end.
  void connect(Point from, Point to, const Colour& colour) {
    const Point a = {lefts_[0] + zoom_ * from.x + zoom_ / 2, zoom_ * from.y + zoom_ / 2};
    const Point b = {lefts_[1] + zoom_ * to.x + zoom_ / 2, zoom_ * to.y + zoom_ / 2};
    const int64_t steps = std::max(b.x - a.x, std::abs(b.y - a.y));
    const int thickness = picture_.size.height / (4 * least_side);
    for (int64_t i = 0; i <= steps; ++i) {
      const Point point = {static_cast<int>(a.x + (b.x - a.x) * i / steps),
                           static_cast<int>(a.y + (b.y - a.y) * i / steps)};
      square(point, i % steps == 0 ? 2 + 3 * thickness : thickness, colour);
    }
  }

  Picture take() { return std::move(picture_); }

 private:
  uint8_t* at(Point point) { return &picture_.rgb[3 * (int64_t{point.y} * picture_.size.width + point.x)]; }

  void square(Point centre, int radius, const Colour& colour) {
    for (int y = std::max(centre.y - radius, 0); y <= std::min(centre.y + radius, picture_.size.height - 1); ++y) {
      for (int x = std::max(centre.x - radius, 0); x <= std::min(centre.x + radius, picture_.size.width - 1); ++x) {
        std::ranges::copy(colour, at({x, y}));
      }
    }
  }

  int zoom_;
  std::vector<int> lefts_;
  Picture picture_;
};

// Bright, and far from its neighbours in hue.
Colour line_colour(int index) {
  const auto channel = [&](double phase) {
    return static_cast<uint8_t>(160 + 95 * std::cos(2 * std::numbers::pi * (index * std::numbers::phi + phase)));
  };
  return {channel(0), channel(1. / 3), channel(2. / 3)};
}

}  // namespace

Picture match_picture(const MatchSide& source, const MatchSide& target, std::span<const float> flow) {
  const FeatureMap &from = source.features, &to = target.features;
  const Pixels source_image = {source.rgb.data(), from.size}, target_image = {target.rgb.data(), to.size};
  const auto landing = [&](int64_t pixel) {
    const auto moved = [](int start, float by, int side) {
      return static_cast<int>(std::fmin(std::fmax(std::round(static_cast<float>(start) + by), 0), side - 1));
    };
    const Point start = point_of(pixel, from.size);
    return Point{moved(start.x, flow[2 * pixel], to.size.width), moved(start.y, flow[2 * pixel + 1], to.size.height)};
  };

  const Projection projection(from, to);
  const auto feature_colours = [&](const FeatureMap& map) {
    return painted(map, [&](int64_t pixel) { return projection(&map.values[pixel * map.channels()]); });
  };
  const std::vector<uint8_t> source_features = feature_colours(from), target_features = feature_colours(to);
  const std::vector<uint8_t> warped = painted(from, [&](int64_t pixel) {
    const Point point = landing(pixel);
    return std::span(target_image.at(point.y, point.x), 3);
  });

  const int longest = std::max({from.size.height, from.size.width, to.size.height, to.size.width});
  Canvas canvas({source_image,
                 target_image,
                 {source_features.data(), from.size},
                 {target_features.data(), to.size},
                 {warped.data(), from.size}},
                (least_side + longest - 1) / longest);
  for (int line = 0; const int32_t pixel : spread_pixels(from)) {
    canvas.connect(point_of(pixel, from.size), landing(pixel), line_colour(line++));
  }
  return canvas.take();
}

}  // namespace tacit
