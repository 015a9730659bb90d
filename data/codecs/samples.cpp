#include "data/samples.h"

#include <cmath>
#include <cstring>

#include "data/codecs/formats.h"

namespace tacit::formats {
namespace {

// NaN becomes 0.
double clamp_share(double share) { return share > 0 ? std::min(share, 1.0) : 0; }

PixelRange range_of_band(const Samples& samples, std::span<const PixelRange> ranges, size_t band) {
  if (samples.type == SampleType::u8) return {0, samples.maximum};
  const bool floats = StoredBands{.type = samples.type}.floating();
  if (!ranges.empty()) {
    const PixelRange& range = ranges[std::min(band, ranges.size() - 1)];
    return floats ? range.of_floats() : range;
  }
  if (samples.type == SampleType::u16 || samples.type == SampleType::u32) return {0, samples.maximum};
  throw BadImage(std::string("its samples are ") + (floats ? "floating-point" : "signed") +
                 ", and no range says which are black and white (--pixel-range)");
}

// Bytes that span 0 to 255 need no floating-point arithmetic.
template <class Level>
void widen_bytes(const Samples& samples, Level* out) {
  constexpr int gain = std::numeric_limits<Level>::max() / 255;
  const int64_t bands = std::ssize(samples.bands), width = samples.size.width;
  const SamplePlane alpha = samples.alpha;
  const bool premultiplied = samples.premultiplied;
  for (int y = 0; y < samples.size.height; ++y, out += bands * width) {
    for (int64_t band = 0; band < bands; ++band) {
      const auto [data, row_bytes, step] = samples.bands[band];
      const uint8_t* row = data + y * row_bytes;
      if (alpha.data == nullptr) {
        for (int64_t x = 0; x < width; ++x) out[x * bands + band] = gain * row[x * step];
        continue;
      }
      const uint8_t* alphas = alpha.data + y * alpha.row_bytes;
      for (int64_t x = 0; x < width; ++x) {
        out[x * bands + band] = gain * on_white(row[x * step], alphas[x * alpha.pixel_bytes], premultiplied);
      }
    }
  }
}

}  // namespace

Samples interleaved_samples(const Pixels& pixels, SampleType type, std::span<const int> bands, bool alpha) {
  const int bytes = bytes_per_sample(type);
  const auto plane = [&](int offset) {
    return SamplePlane{pixels.data + offset, pixels.row_bytes, pixels.pixel_bytes};
  };
  const double maximum = with_sample_type(
      type, []<class T>(T) { return std::is_integral_v<T> ? static_cast<double>(std::numeric_limits<T>::max()) : 1; });
  Samples samples{pixels.size, type, maximum};
  for (const int band : bands) samples.bands.push_back(plane(band * bytes));
  if (alpha) samples.alpha = plane(pixels.pixel_bytes - bytes);
  return samples;
}

SampleRows::SampleRows(const Samples& samples)
    : samples_(samples), values_(samples.size.width), opacity_(samples.alpha.data != nullptr ? values_.size() : 0) {}

void SampleRows::go_to(int y) {
  y_ = y;
  if (opacity_.empty()) return;
  read(samples_.alpha, opacity_);
  for (double& alpha : opacity_) alpha = clamp_share(alpha / samples_.maximum);
}

std::span<const double> SampleRows::values(size_t band) {
  constexpr double missing = std::numeric_limits<double>::quiet_NaN();
  read(samples_.bands[band], values_);
  if (const double no_data = samples_.no_data; samples_.type >= SampleType::f32 || !std::isnan(no_data)) {
    for (double& value : values_) value = value == no_data || std::isinf(value) ? missing : value;
  }
  for (size_t x = 0; x < opacity_.size(); ++x) {
    values_[x] = opacity_[x] == 0 ? missing : samples_.premultiplied ? values_[x] / opacity_[x] : values_[x];
  }
  return values_;
}

void SampleRows::read(const SamplePlane& plane, std::vector<double>& out) const {
  with_sample_type(samples_.type, [&](auto sample) {
    const uint8_t* row = plane.data + y_ * plane.row_bytes;
    for (int64_t x = 0; x < std::ssize(out); ++x) {
      std::memcpy(&sample, row + x * plane.pixel_bytes, sizeof sample);
      out[x] = sample;  // NOLINT(bugprone-signed-char-misuse): it is a number.
    }
  });
}

template <class Level>
Pixels scale_samples(const Samples& samples, std::span<const PixelRange> ranges, ReusedBuffer& buffer) {
  const int64_t bands = std::ssize(samples.bands), width = samples.size.width;
  const int pixel_bytes = static_cast<int>(bands * sizeof(Level));
  auto* out = reinterpret_cast<Level*>(buffer.reserve(pixel_bytes * samples.size.pixels()));
  const Pixels result{reinterpret_cast<uint8_t*>(out), samples.size, pixel_bytes};
  const bool bytes = samples.type == SampleType::u8;
  if (bytes && samples.maximum == 255 && !samples.min_is_white) {
    widen_bytes(samples, out);
    return result;
  }

  // A range is cut into 256 equal parts, so that 12 bits in 0:4095 give just their top 8. All else is rounded.
  constexpr double top = std::numeric_limits<Level>::max();
  const bool equal_parts = sizeof(Level) == 1 && !bytes && !ranges.empty();
  const double gain = equal_parts ? top + 1 : top, bias = equal_parts ? 0 : 0.5;
  SampleRows rows(samples);
  for (int y = 0; y < samples.size.height; ++y, out += bands * width) {
    rows.go_to(y);
    const std::span opacity = rows.opacity();
    for (int64_t band = 0; band < bands; ++band) {
      if (band > 0 && samples.bands[band].data == samples.bands[0].data && ranges.size() <= 1) {  // Grey as RGB.
        for (int64_t x = 0; x < width; ++x) out[x * bands + band] = out[x * bands];
        continue;
      }
      const PixelRange range = range_of_band(samples, ranges, band);
      double black = range.low, white = range.high;
      if (samples.min_is_white) std::swap(black, white);
      const double scale = 1 / (white - black);
      const std::span values = rows.values(band);
      for (int64_t x = 0; x < width; ++x) {
        double share = clamp_share((values[x] - black) * scale);
        if (!opacity.empty()) share = 1 - (1 - share) * opacity[x];
        out[x * bands + band] = static_cast<Level>(std::min(share * gain + bias, top));
      }
    }
  }
  return result;
}

template Pixels scale_samples<uint8_t>(const Samples&, std::span<const PixelRange>, ReusedBuffer&);
template Pixels scale_samples<uint16_t>(const Samples&, std::span<const PixelRange>, ReusedBuffer&);

Pixels luma_levels(const Pixels& rgb, bool deep, int bands, ReusedBuffer& buffer) {
  const int pixel_bytes = 2 * bands;
  uint8_t* const levels = buffer.reserve(pixel_bytes * rgb.size.pixels());
  auto* out = reinterpret_cast<uint16_t*>(levels);
  const unsigned shift = deep ? 0 : 8, gain = deep ? 1 : 257;
  for (int y = 0; y < rgb.size.height; ++y) {
    const auto* in = reinterpret_cast<const uint16_t*>(rgb.at(y, 0));
    for (int x = 0; x < rgb.size.width; ++x, in += 3) {
      const uint32_t sum = 19595U * (in[0] >> shift) + 38470U * (in[1] >> shift) + 7471U * (in[2] >> shift);
      out = std::fill_n(out, bands, gain * ((sum + 0x8000) >> 16));
    }
  }
  return {levels, rgb.size, pixel_bytes};
}

}  // namespace tacit::formats
