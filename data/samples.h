// Images that are more than 8-bit RGB: their samples as a file holds them, and how those are scaled to pixels.
#pragma once

#include <limits>
#include <vector>

#include "data/image.h"
#include "data/pixel_format.h"

namespace tacit::formats {

// Calls `use` with a zero of the type.
auto with_sample_type(SampleType type, const auto& use) {
  switch (type) {
    case SampleType::u8: return use(uint8_t{});
    case SampleType::u16: return use(uint16_t{});
    case SampleType::u32: return use(uint32_t{});
    case SampleType::i8: return use(int8_t{});
    case SampleType::i16: return use(int16_t{});
    case SampleType::i32: return use(int32_t{});
    case SampleType::f32: return use(float{});
    default: return use(double{});
  }
}

inline int bytes_per_sample(SampleType type) {
  return with_sample_type(type, [](auto zero) { return static_cast<int>(sizeof zero); });
}

// One sample of each pixel. They are borrowed, and need not be aligned.
struct SamplePlane {
  const uint8_t* data = nullptr;
  int64_t row_bytes = 0, pixel_bytes = 0;
};

struct Samples {
  ImageSize size;
  SampleType type = SampleType::u8;
  double maximum = 255;  // The most that an integer could be, or 1 for floats. It is an opaque pixel's alpha.
  std::vector<SamplePlane> bands;
  SamplePlane alpha;  // Null if there is none.
  bool premultiplied = false, min_is_white = false;
  double no_data = std::numeric_limits<double>::quiet_NaN();
};

// Those `bands` of pixels whose samples lie side by side. Any alpha is the last.
Samples interleaved_samples(const Pixels& pixels, SampleType type, std::span<const int> bands, bool alpha = false);

// Reads samples as numbers, a row at a time.
class SampleRows {
 public:
  explicit SampleRows(const Samples& samples);

  void go_to(int y);
  // NaN where the sample is infinite, means "no data", or is wholly transparent. They last until the next call.
  std::span<const double> values(size_t band);
  // From 0 to 1. Empty without alpha.
  std::span<const double> opacity() const { return opacity_; }

 private:
  void read(const SamplePlane& plane, std::vector<double>& out) const;

  const Samples& samples_;
  int y_ = 0;
  std::vector<double> values_, opacity_;
};

// A byte (uint8_t) or a level (uint16_t) for each band, on white. `ranges` are a PixelFormat's. Throws BadImage.
template <class Level>
Pixels scale_samples(const Samples& samples, std::span<const PixelRange> ranges, ReusedBuffer& buffer);

// Pillow's luma of three levels, in each of `bands`. That of an image which is not `deep` is rounded to 8 bits.
Pixels luma_levels(const Pixels& rgb, bool deep, int bands, ReusedBuffer& buffer);

}  // namespace tacit::formats
