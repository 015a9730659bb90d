// What an image's samples are, and how they become the pixels that a network is given.
#pragma once

#include <cstdint>
#include <vector>

namespace tacit {

// Hyperspectral cameras have 200 to 400. A file that claims more is refused.
constexpr int max_bands = 512;

// As they lie in memory, in the machine's byte order. Packed ones, such as 12 bits, take the next wider type.
enum class SampleType : uint8_t { u8, u16, u32, i8, i16, i32, f32, f64 };

// What a file, or an array in memory, holds for each pixel.
struct StoredBands {
  int count = 3;    // 1 for grey. Alpha is not a band.
  bool rgb = true;  // It says that its first three bands are red, green and blue.
  SampleType type = SampleType::u8;
  bool operator==(const StoredBands&) const = default;

  bool deep() const { return type != SampleType::u8; }
  bool floating() const { return type >= SampleType::f32; }
};

// The samples that are black and white. Those beyond are clamped.
struct PixelRange {
  double low, high;
  double float_low = low, float_high = high;  // For floating-point files, where a set has those in other units.
  bool operator==(const PixelRange&) const = default;

  PixelRange of_floats() const { return {float_low, float_high}; }
  PixelRange of_integers() const { return {low, high}; }
};

// The default makes a picture: 8-bit RGB. With `bands`, a pixel is instead a 16-bit level for each of them.
struct PixelFormat {
  std::vector<int> bands;  // From 0, in the network's order.
  int stored_bands = 0;    // With `bands`: how many every image must have, or 0. Grey and RGB stand in for each other.
  // Of deep images: one for all bands, or one for each of `bands`. 8-bit images always span 0 to 255. With none,
  // unsigned samples span all that their file could hold.
  std::vector<PixelRange> ranges;
  bool operator==(const PixelFormat&) const = default;

  bool is_picture() const { return bands.empty(); }
  int band_count() const { return is_picture() ? 3 : static_cast<int>(bands.size()); }
  int pixel_bytes() const { return is_picture() ? 3 : 2 * band_count(); }
};

}  // namespace tacit
