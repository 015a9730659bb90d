#include "data/pairs/warped_photos.h"

#include <fmt/core.h>

#include <array>

#include "data/band_view.h"
#include "data/decoder.h"
#include "data/pairs/fields.h"
#include "data/pairs/lighting.h"
#include "engine/error.h"

namespace tacit {
namespace {

constexpr double least_shift = 1, most_shift = 20;  // In pixels.
constexpr double most_strain = 0.12;                // Pixels of motion for each pixel of distance.
constexpr int most_pieces = 3, most_halvings = 3, photos_to_try = 100;
constexpr double whole_turn = 2 * std::numbers::pi;

using Place = std::array<float, 2>;  // (x, y) in pixels.

float drawn(Random& random, double low, double high) { return static_cast<float>(random.uniform(low, high)); }

// A shift, a linear map and a few waves.
class Warp {
 public:
  Warp(ImageSize size, Random& random)
      : centre_{static_cast<float>(size.width - 1) / 2, static_cast<float>(size.height - 1) / 2} {
    const double longest = std::clamp(std::min(size.height, size.width) / 3., least_shift, most_shift);
    const double length = least_shift * std::pow(longest / least_shift, random.uniform());
    const double strain = random.uniform() * std::min(most_strain, 2 * length / std::max(size.height, size.width));
    shift_ = towards_anywhere(length, random);
    for (Place& row : linear_) row = {drawn(random, -strain, strain), drawn(random, -strain, strain)};
    for (Wave& wave : waves_) {
      const double frequency = whole_turn / random.uniform(40, 200);
      wave = {towards_anywhere(frequency, random), towards_anywhere(strain / frequency / 2, random),
              drawn(random, 0, whole_turn)};
    }
  }

  Place flow_at(Place place) const {
    const float x = place[0] - centre_[0], y = place[1] - centre_[1];
    Place flow{shift_[0] + linear_[0][0] * x + linear_[0][1] * y, shift_[1] + linear_[1][0] * x + linear_[1][1] * y};
    for (const auto& [frequency, amplitude, phase] : waves_) {
      const float swing = std::sin(frequency[0] * x + frequency[1] * y + phase);
      flow = {flow[0] + amplitude[0] * swing, flow[1] + amplitude[1] * swing};
    }
    return flow;
  }

 private:
  struct Wave {
    Place frequency, amplitude;
    float phase;
  };

  static Place towards_anywhere(double length, Random& random) {
    const double angle = random.uniform(0, whole_turn);
    return {static_cast<float>(length * std::cos(angle)), static_cast<float>(length * std::sin(angle))};
  }

  Place centre_, shift_{};
  std::array<Place, 2> linear_{};
  std::array<Wave, 3> waves_{};
};

// A piece's shape in the target: a circle whose radius swings with the angle.
class Outline {
 public:
  Outline(ImageSize size, Random& random)
      : centre_{drawn(random, 0, size.width), drawn(random, 0, size.height)},
        radius_(drawn(random, 0.08, 0.3) * static_cast<float>(std::min(size.height, size.width))) {
    for (auto& [depth, phase] : lobes_) {
      depth = drawn(random, 0, most_depth);
      phase = drawn(random, 0, whole_turn);
    }
  }

  // The share of a pixel there that the piece covers.
  float cover(Place place) const {
    const float x = place[0] - centre_[0], y = place[1] - centre_[1], distance = std::sqrt(x * x + y * y);
    if (distance > radius_ * (1 + most_depth * static_cast<float>(lobes_.size())) + 1) return 0;
    const float angle = std::atan2(y, x);
    float reach = 1, lobes = 2;
    for (const auto& [depth, phase] : lobes_) reach += depth * std::cos(lobes++ * angle + phase);
    return std::clamp(radius_ * reach - distance + 0.5F, 0.F, 1.F);
  }

 private:
  static constexpr float most_depth = 0.25F;

  Place centre_;
  float radius_;
  std::array<std::pair<float, float>, 3> lobes_{};
};

// Part of a photograph, in the target's coordinates. It is mirrored where it ends.
class Backdrop {
 public:
  // Throws BadImage.
  Backdrop(const Dataset& photos, int64_t index, const WarpOptions& options, Random& random) {
    ImageReader reader(options.pixels);
    const ImageSize whole = reader.open(photos, index), frame = options.size;
    // Matching runs the network on halved images too.
    int reduction = 1;
    for (int i = 0; i < most_halvings && random.chance(0.5); ++i) {
      const ImageSize halved = whole.reduced(2 * reduction);
      if (halved.height >= frame.height && halved.width >= frame.width) reduction *= 2;
    }
    const ImageSize reduced = whole.reduced(reduction);
    const auto margin = static_cast<int>(2 * most_shift);
    const auto top = static_cast<int>(random.below(std::max(reduced.height - frame.height, 0) + 1));
    const auto left = static_cast<int>(random.below(std::max(reduced.width - frame.width, 0) + 1));
    Box box{std::max(top - margin, 0), std::max(left - margin, 0)};
    box.size = size_ = {std::min(top + frame.height + margin, reduced.height) - box.top,
                        std::min(left + frame.width + margin, reduced.width) - box.left};
    origin_ = {left - box.left, top - box.top};
    PairSide pixels;
    take_pixels(reader.decode(reduction, box), options.pixels, pixels);
    levels_ = levels_of(pixels);
  }

  // Lays its colour at a place over `pixel`, by Catmull and Rom's cubic, which keeps a warped image about as sharp.
  void paint(Place place, float cover, std::span<float> pixel) const {
    const Taps across(place[0], origin_[0], size_.width), down(place[1], origin_[1], size_.height);
    for (float& level : pixel) level *= 1 - cover;
    for (size_t y = 0; y < 4; ++y) {
      for (size_t x = 0; x < 4 && down.weights[y] != 0; ++x) {
        const float* colour = &levels_[(down.pixels[y] * size_.width + across.pixels[x]) * pixel.size()];
        const float weight = cover * down.weights[y] * across.weights[x];
        for (size_t band = 0; band < pixel.size(); ++band) pixel[band] += weight * colour[band];
      }
    }
  }

 private:
  struct Taps {
    Taps(float position, int origin, int64_t side) {
      const float whole = std::floor(position), t = position - whole, s = 1 - t;
      weights = {-t * s * s / 2, 1 + t * t * (3 * t - 5) / 2, 1 + s * s * (3 * s - 5) / 2, -s * t * t / 2};
      for (int64_t pixel = origin + static_cast<int64_t>(whole) - 1; int64_t & mirrored : pixels) {
        mirrored = pixel++;
        while (mirrored < 0 || mirrored >= side) mirrored = (mirrored < 0 ? 0 : 2 * side) - 1 - mirrored;
      }
    }

    std::array<int64_t, 4> pixels{};
    std::array<float, 4> weights{};
  };

  ImageSize size_;
  std::array<int, 2> origin_{};  // Of the target, within this.
  std::vector<float> levels_;
};

struct Layer {
  Backdrop backdrop;
  Warp warp;
  std::optional<Outline> outline;  // The first layer has none, and covers everything.

  float cover(Place place) const { return outline ? outline->cover(place) : 1; }
};

void give_levels(std::vector<float> levels, ImageSize size, const PixelFormat& format, PairSide& side) {
  for (float& level : levels) level = std::clamp(level, 0.F, 1.F);
  side.rgb = picture_of_levels(levels, format.band_count());
  side.mask.assign(size.pixels(), 1);
  if (!format.is_picture()) side.levels = std::move(levels);
}

class WarpedPairs : public PairSet {
 public:
  WarpedPairs(DatasetPtr photos, WarpOptions options) : photos_(std::move(photos)), options_(std::move(options)) {}

  int64_t size() const override { return options_.count; }
  ImageSize image_size() const override { return options_.size; }
  bool has_geodesics() const override { return false; }
  uint64_t fingerprint() const override {
    return hash_text(fmt::format("warps of {} {}", to_string(options_.size), options_.held_out), photos_->digest());
  }

  Pair pair(int64_t index) const override {
    const ImageSize size = options_.size;
    Random random(options_.seed, "layers", options_.held_out ? 1 : 0, index);
    const std::vector<Layer> layers = draw_layers(random);
    const int64_t bands = options_.pixels.band_count();
    std::vector<float> source(size.pixels() * bands), target(source.size());
    Pair pair{.size = size, .flow = std::vector<float>(2 * size.pixels())};
    pair.visible.resize(size.pixels());
    for (int64_t pixel = 0; pixel < size.pixels(); ++pixel) {
      const int64_t row = pixel / size.width;
      const Place here{static_cast<float>(pixel % size.width), static_cast<float>(row)};
      for (auto layer = layers.begin(); layer != layers.end(); ++layer) {
        const Place flow = layer->warp.flow_at(here), there{here[0] + flow[0], here[1] + flow[1]};
        const float in_target = layer->cover(here), in_source = layer->cover(there);
        if (in_target > 0) layer->backdrop.paint(here, in_target, std::span(target).subspan(pixel * bands, bands));
        if (in_source > 0) layer->backdrop.paint(there, in_source, std::span(source).subspan(pixel * bands, bands));
        if (in_source < 0.5F) continue;
        std::ranges::copy(flow, &pair.flow[2 * pixel]);
        const auto hides = [&](const Layer& above) { return above.cover(there) >= 0.5F; };
        pair.visible[pixel] = is_within(there[0], there[1], size) && std::none_of(layer + 1, layers.end(), hides);
      }
    }
    if (options_.relit) relight(source, target, size, Random(options_.seed, "light", options_.held_out ? 1 : 0, index));
    give_levels(std::move(source), size, options_.pixels, pair.source);
    give_levels(std::move(target), size, options_.pixels, pair.target);
    return pair;
  }

 private:
  // From the bottom up.
  std::vector<Layer> draw_layers(Random& random) const {
    std::vector<Layer> layers;
    for (const int64_t pieces = random.below(most_pieces + 1); std::ssize(layers) <= pieces;) {
      layers.push_back({draw_backdrop(random), Warp(options_.size, random)});
      if (layers.size() > 1) layers.back().outline.emplace(options_.size, random);
    }
    return layers;
  }

  Backdrop draw_backdrop(Random& random) const {
    for (int tried = 1;; ++tried) {
      const int64_t index = random.below(photos_->size());
      try {
        return {*photos_, index, options_, random};
      } catch (const BadImage& reason) {
        if (tried < photos_to_try) continue;
        throw InputError(fmt::format("{} cannot be read as an image: {}. Nor can most others. Repair or remove them.",
                                     photos_->name(index), reason.what()));
      }
    }
  }

  DatasetPtr photos_;
  WarpOptions options_;
};

}  // namespace

std::shared_ptr<const PairSet> warped_pairs(DatasetPtr photos, const WarpOptions& options) {
  return std::make_shared<WarpedPairs>(std::move(photos), options);
}

}  // namespace tacit
