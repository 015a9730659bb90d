#include "curate/looks.h"

#include <cmath>
#include <numeric>

#include "data/parallel.h"
#include "data/view_maker.h"
#include "run/work_meter.h"

namespace tacit {
namespace {

// A whole image, stretched to a size, in levels from 0 to 255.
struct Levels {
  Levels(const Dataset& images, int64_t index, const PixelFormat& pixels, ImageSize size,
         const std::optional<StoredImage>& file = {})
      : grey(size.pixels()) {
    const ViewRecipe view = in_format({size, WholeImage{}}, pixels);
    const int bands = pixels.band_count();
    std::vector<float> all(bands * size.pixels());
    ViewMaker maker(images, {&view, 1}, nullptr);
    maker.draw(index, Random(0, "look"), file);
    if (pixels.is_picture()) {
      std::vector<uint8_t> rgb(view.bytes());
      maker.render(0, rgb.data());
      std::ranges::copy(rgb, all.begin());
    } else {
      maker.render(0, reinterpret_cast<uint8_t*>(all.data()));
      for (float& level : all) level *= 255;
    }
    for (int band = 0; band < bands; ++band) {
      float darkest = INFINITY, brightest = -INFINITY;
      for (size_t pixel = 0; pixel < grey.size(); ++pixel) {
        const float level = all[pixel * bands + band];
        darkest = std::min(darkest, level);
        brightest = std::max(brightest, level);
        grey[pixel] += level / static_cast<float>(bands);
      }
      widest_range = std::max(widest_range, brightest - darkest);
    }
  }

  // From black to white, so that a dim image loses nothing to 8 bits.
  void stretch() {
    const auto [darkest, brightest] = std::ranges::minmax(grey);
    for (float& level : grey) level = 255 * (level - darkest) / std::max(brightest - darkest, 1e-3F);
  }

  std::vector<float> grey;  // The mean of the bands.
  float widest_range = 0;   // Of any band.
};

bool is_plain(const Sketch& sketch) {
  constexpr int spread = 4;
  std::array<int, 256 + spread> counts{};
  for (const uint8_t level : sketch.levels) ++counts[level];
  int most = 0;
  for (size_t level = 0; level < 256; ++level) {
    most = std::max(most, std::reduce(counts.begin() + level, counts.begin() + level + spread));
  }
  return 10 * most >= 3 * std::ssize(sketch.levels);
}

std::unique_ptr<const Look> look_at(const Dataset& images, int64_t index, const PixelFormat& pixels,
                                    ReusedBuffer& buffer) try {
  constexpr float noise_of_8_bits = 6, noise_of_more = 0.25F;  // In levels, once pixels are averaged to a sketch's.
  const StoredImage file = images.read(index, buffer);
  Decoder header;
  auto look = std::make_unique<Look>(Look{.size = header.open(file), .bytes = std::ssize(file.bytes)});
  if (header.bands().deep() && pixels.ranges.empty()) return nullptr;  // It might look black.

  Levels levels(images, index, pixels, {Sketch::side, Sketch::side}, file);
  look->blank = levels.widest_range <= (header.bands().deep() ? noise_of_more : noise_of_8_bits);
  if (!look->blank) levels.stretch();
  std::ranges::transform(levels.grey, look->sketch.levels.begin(), [](float level) { return std::lround(level); });
  look->plain = is_plain(look->sketch);
  return look;
} catch (const BadImage&) {
  return nullptr;
}

// Sums over one tile of two images.
struct TileMoments {
  void add(double x, double y) { ++count, a += x, b += y, aa += x * x, bb += y * y, ab += x * y; }
  double covariance(double product, double first, double second) const {
    return (product - first * second / count) / count;
  }

  // Whether the fainter leaves much of the other unexplained. Compression leaves some, and more beside strong edges.
  bool differ() const {
    constexpr double of_any_tile = 14, of_its_contrast = 0.25;
    const auto [weaker, stronger] = std::minmax({covariance(aa, a, a), covariance(bb, b, b)});
    const double explained = std::pow(covariance(ab, a, b), 2) / (weaker + 1e-3);
    return stronger - explained > std::pow(of_any_tile + of_its_contrast * std::sqrt(std::max(stronger, 0.)), 2);
  }

  double count = 0, a = 0, b = 0, aa = 0, bb = 0, ab = 0;
};

}  // namespace

Looks::Looks(DatasetPtr images, std::vector<int64_t> indices, PixelFormat pixels, int threads, Observer& observer)
    : images_(std::move(images)), indices_(std::move(indices)), pixels_(std::move(pixels)), looks_(indices_.size()) {
  WorkMeter meter(observer, "looking at images", std::ssize(indices_));
  visit_in_parallel<ReusedBuffer>(
      std::ssize(indices_), threads,
      [&](ReusedBuffer& buffer, int64_t row) {
        looks_[row] = look_at(*images_, indices_[row], pixels_, buffer);
        return true;
      },
      [&](int64_t done) { meter.advance(done); });
}

bool Looks::details_agree(int64_t a, int64_t b) const try {
  constexpr int tile = 8, most_tiles = 60;  // Along a side.
  // Somewhat coarser than the smaller image, whose finest details depend on how it was resized.
  const auto tiles_along = [&](int ImageSize::*side) {
    return std::clamp(std::min(looks_[a]->size.*side, looks_[b]->size.*side) * 2 / 3 / tile, 1, most_tiles);
  };
  const int down = tiles_along(&ImageSize::height), across = tiles_along(&ImageSize::width);
  const ImageSize size{down * tile, across * tile};
  Levels first(*images_, indices_[a], pixels_, size), second(*images_, indices_[b], pixels_, size);
  first.stretch();
  second.stretch();
  std::vector<TileMoments> tiles(static_cast<size_t>(down) * across);
  for (int64_t pixel = 0; pixel < size.pixels(); ++pixel) {
    tiles[pixel / size.width / tile * across + pixel % size.width / tile].add(first.grey[pixel], second.grey[pixel]);
  }
  return std::ranges::count_if(tiles, &TileMoments::differ) < 2;
} catch (const BadImage&) {
  return false;
}

}  // namespace tacit
