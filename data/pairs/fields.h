// Arrays with a vector for each pixel, [height, width, channels]: features, flows, masks and distance maps.
#pragma once

#include <vector>

#include "data/pairs/pair.h"
#include "data/pixel_format.h"

namespace tacit {

// In resizing, the images' outer edges coincide. This is where a coordinate of a side `from` long falls on one `to`
// long.
inline float rescaled(float position, int from, int to) {
  return (position + 0.5F) * static_cast<float>(to) / static_cast<float>(from) - 0.5F;
}

// Whether a point lies among the pixels' centres. A NaN does not.
inline bool is_within(float x, float y, ImageSize size) {
  return x >= 0 && y >= 0 && x <= static_cast<float>(size.width - 1) && y <= static_cast<float>(size.height - 1);
}

// Between two pixels of 8-bit RGB: 1 from black to white.
inline float colour_distance(std::span<const uint8_t> rgb, int64_t a, int64_t b) {
  int sum = 0;
  for (int c = 0; c < 3; ++c) sum += std::abs(rgb[3 * a + c] - rgb[3 * b + c]);
  return static_cast<float>(sum) * (1.F / (3 * 255));
}

// The vector at a point, which is clamped to the map.
void sample_bilinear(std::span<const float> values, ImageSize size, float x, float y, std::span<float> vector);

std::vector<float> resize_bilinear(std::span<const float> values, ImageSize from, ImageSize to);
std::vector<float> resize_nearest(std::span<const float> values, ImageSize from, ImageSize to);
std::vector<uint8_t> resize_nearest(std::span<const uint8_t> values, ImageSize from, ImageSize to);
// Bilinear, by halves where it shrinks more, so that every pixel counts.
std::vector<float> resize_smoothly(std::vector<float> values, ImageSize from, ImageSize to);
std::vector<uint8_t> resize_rgb(const Pixels& pixels, ImageSize to);

// Gives a side its `rgb`, and for bands its `levels`.
void take_pixels(const Pixels& decoded, const PixelFormat& format, PairSide& side);
// [height, width, bands] from 0 to 1: its `levels`, or else its `rgb`.
std::vector<float> levels_of(const PairSide& side);

// Gives each pixel whose mask is 0 the values of the nearest whose mask is not, so that resizing blends in nothing
// else.
void fill_background(std::span<float> values, std::span<const uint8_t> mask, ImageSize size);

// The pixels whose mask is not 0, and their vectors. An empty mask takes all.
struct PixelRows {
  PixelRows(std::span<const float> values, std::span<const uint8_t> mask, ImageSize size);

  int64_t count() const { return std::ssize(pixels); }

  int64_t channels;
  std::vector<int32_t> pixels;
  std::vector<float> rows;  // [count, channels]
};

// [height, width, 3 side^2]: the colours of the square around each pixel, in [0, 1], and black beyond the image.
std::vector<float> colour_patches(const Pixels& pixels, int side);

// With one channel more, such that a query's dot product with a key is largest for the key that is nearest to it.
std::vector<float> as_distance_queries(std::span<const float> values, int64_t channels);
std::vector<float> as_distance_keys(std::span<const float> values, int64_t channels);

}  // namespace tacit
