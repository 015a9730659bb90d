#include "data/pairs/fields.h"

#include <cmath>
#include <numeric>

#include "data/band_view.h"

namespace tacit {
namespace {

// The two pixels of a side that one pixel of the resized side lies between.
struct Tap {
  Tap(int index, int from, int to) : Tap(rescaled(static_cast<float>(index), to, from), from) {}
  Tap(float position, int side) {
    position = position > 0 ? std::min(position, static_cast<float>(side - 1)) : 0;
    low = static_cast<int64_t>(position);
    high = std::min<int64_t>(low + 1, side - 1);
    share = position - static_cast<float>(low);
  }
  float blend(float at_low, float at_high) const { return at_low + (at_high - at_low) * share; }

  int64_t low, high;
  float share;
};

template <class T>
std::vector<T> pick_nearest(std::span<const T> values, ImageSize from, ImageSize to) {
  const int64_t channels = std::ssize(values) / from.pixels();
  std::vector<T> out(to.pixels() * channels);
  auto next = out.begin();
  for (int64_t y = 0; y < to.height; ++y) {
    const int64_t row = (2 * y + 1) * from.height / to.height / 2 * from.width;
    for (int64_t x = 0; x < to.width; ++x) {
      next = std::copy_n(values.begin() + (row + (2 * x + 1) * from.width / to.width / 2) * channels, channels, next);
    }
  }
  return out;
}

std::vector<float> with_channel(std::span<const float> values, int64_t channels, const auto& extra) {
  std::vector<float> out;
  out.reserve(values.size() / channels * (channels + 1));
  for (; !values.empty(); values = values.subspan(channels)) {
    out.insert(out.end(), values.begin(), values.begin() + channels);
    out.push_back(extra(values.first(channels)));
  }
  return out;
}

}  // namespace

void sample_bilinear(std::span<const float> values, ImageSize size, float x, float y, std::span<float> vector) {
  const Tap columns(x, size.width), rows(y, size.height);
  const int64_t channels = std::ssize(vector);
  for (int64_t c = 0; c < channels; ++c) {
    const auto along = [&](int64_t row) {
      const float* line = &values[row * size.width * channels + c];
      return columns.blend(line[columns.low * channels], line[columns.high * channels]);
    };
    vector[c] = rows.blend(along(rows.low), along(rows.high));
  }
}

std::vector<float> resize_bilinear(std::span<const float> values, ImageSize from, ImageSize to) {
  const int64_t channels = std::ssize(values) / from.pixels();
  std::vector<Tap> columns;
  columns.reserve(to.width);
  for (int x = 0; x < to.width; ++x) columns.emplace_back(x, from.width, to.width);
  std::vector<float> out(to.pixels() * channels);
  auto next = out.begin();
  for (int y = 0; y < to.height; ++y) {
    const Tap rows(y, from.height, to.height);
    for (const Tap& column : columns) {
      for (int64_t c = 0; c < channels; ++c) {
        const auto along = [&](int64_t row) {
          const float* line = &values[row * from.width * channels + c];
          return column.blend(line[column.low * channels], line[column.high * channels]);
        };
        *next++ = rows.blend(along(rows.low), along(rows.high));
      }
    }
  }
  return out;
}

std::vector<float> resize_nearest(std::span<const float> values, ImageSize from, ImageSize to) {
  return pick_nearest(values, from, to);
}

std::vector<uint8_t> resize_nearest(std::span<const uint8_t> values, ImageSize from, ImageSize to) {
  return pick_nearest(values, from, to);
}

std::vector<float> resize_smoothly(std::vector<float> values, ImageSize from, ImageSize to) {
  for (ImageSize size = from; size != to;) {
    const ImageSize next = {std::max(size.reduced(2).height, to.height), std::max(size.reduced(2).width, to.width)};
    values = resize_bilinear(values, size, next);
    size = next;
  }
  return values;
}

void take_pixels(const Pixels& decoded, const PixelFormat& format, PairSide& side) {
  if (format.is_picture()) {
    side.rgb = resize_rgb(decoded, decoded.size);
    return;
  }
  std::vector<uint16_t> samples(decoded.size.pixels() * format.band_count());
  decoded.copy_to(reinterpret_cast<uint8_t*>(samples.data()));
  side.levels.resize(samples.size());
  std::ranges::transform(samples, side.levels.begin(),
                         [](uint16_t level) { return static_cast<float>(level) / 65535; });
  side.rgb = picture_of_levels(side.levels, format.band_count());
}

std::vector<float> levels_of(const PairSide& side) {
  if (!side.levels.empty()) return side.levels;
  std::vector<float> levels(side.rgb.size());
  std::ranges::transform(side.rgb, levels.begin(), [](uint8_t byte) { return static_cast<float>(byte) / 255; });
  return levels;
}

std::vector<uint8_t> resize_rgb(const Pixels& pixels, ImageSize to) {
  std::vector<uint8_t> rgb(pixels.size.rgb_bytes());
  pixels.copy_to(rgb.data());
  if (pixels.size == to) return rgb;
  const std::vector<float> values = resize_smoothly({rgb.begin(), rgb.end()}, pixels.size, to);
  rgb.resize(values.size());
  std::ranges::transform(values, rgb.begin(), [](float value) { return static_cast<uint8_t>(std::lrint(value)); });
  return rgb;
}

// Breadth first, so "nearest" counts steps across and down.
void fill_background(std::span<float> values, std::span<const uint8_t> mask, ImageSize size) {
  const int64_t channels = std::ssize(values) / size.pixels();
  std::vector<uint8_t> filled(mask.begin(), mask.end());
  std::vector<int32_t> queue;
  for (int32_t pixel = 0; pixel < std::ssize(mask); ++pixel) {
    if (mask[pixel] != 0) queue.push_back(pixel);
  }
  for (size_t i = 0; i < queue.size(); ++i) {
    const int32_t from = queue[i], x = from % size.width;
    for (const int32_t to :
         {x > 0 ? from - 1 : from, x + 1 < size.width ? from + 1 : from, from - size.width, from + size.width}) {
      if (to < 0 || to >= size.pixels() || filled[to] != 0) continue;
      std::copy_n(&values[from * channels], channels, &values[to * channels]);
      filled[to] = 1;
      queue.push_back(to);
    }
  }
}

PixelRows::PixelRows(std::span<const float> values, std::span<const uint8_t> mask, ImageSize size)
    : channels(std::ssize(values) / size.pixels()) {
  for (int32_t pixel = 0; pixel < size.pixels(); ++pixel) {
    if (mask.empty() || mask[pixel] != 0) pixels.push_back(pixel);
  }
  rows.resize(count() * channels);
  for (int64_t i = 0; i < count(); ++i)
    std::copy_n(values.begin() + pixels[i] * channels, channels, rows.begin() + i * channels);
}

std::vector<float> colour_patches(const Pixels& pixels, int side) {
  const auto [height, width] = pixels.size;
  std::vector<float> patches(pixels.size.rgb_bytes() * side * side);
  auto next = patches.begin();
  for (int pixel = 0; pixel < pixels.size.pixels(); ++pixel) {
    const int top = pixel / width - side / 2, left = pixel % width - side / 2;
    for (int y = top; y < top + side; ++y) {
      for (int x = left; x < left + side; ++x, next += 3) {
        if (y < 0 || y >= height || x < 0 || x >= width) continue;
        for (int c = 0; c < 3; ++c) next[c] = static_cast<float>(pixels.at(y, x)[c]) * (1.F / 255);
      }
    }
  }
  return patches;
}

// q . k - |k|^2 / 2 = (|q|^2 - |q - k|^2) / 2
std::vector<float> as_distance_queries(std::span<const float> values, int64_t channels) {
  return with_channel(values, channels, [](std::span<const float>) { return 1.F; });
}

std::vector<float> as_distance_keys(std::span<const float> values, int64_t channels) {
  return with_channel(values, channels, [](std::span<const float> key) {
    return -std::transform_reduce(key.begin(), key.end(), key.begin(), 0.F) / 2;
  });
}

}  // namespace tacit
