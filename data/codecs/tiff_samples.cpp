#include "data/codecs/tiff_samples.h"

#include <fmt/core.h>

#include <cmath>
#include <cstring>

#include "kernels/dtype.h"

namespace tacit::formats {
namespace {

template <class T>
T load_sample(const uint8_t* row, int64_t index) {
  T value;
  std::memcpy(&value, row + index * sizeof value, sizeof value);
  return value;
}

// libtiff has put samples of whole bytes in the machine's order. Others are packed from the highest bit down.
uint32_t packed_sample(const uint8_t* row, int64_t index, int bits) {
  const int64_t begin = index * bits, end = begin + bits;
  if (bits == 24) {
    const uint8_t* bytes = row + begin / 8;
    return bytes[0] | bytes[1] << 8 | bytes[2] << 16;
  }
  uint64_t window = 0;
  for (int64_t at = begin / 8; at < ceil_div(end, 8); ++at) window = window << 8 | row[at];
  return window >> (-end & 7) & ((uint64_t{1} << bits) - 1);
}

// `count` samples of a row, `step` apart from the one numbered `first`.
template <class T>
void unpack_samples(const TiffPage& page, const uint8_t* row, int64_t first, int64_t step, int count, T* out) {
  const auto each = [&](const auto& sample) {
    for (int i = 0; i < count; ++i) out[i] = static_cast<T>(sample(first + i * step));
  };
  const int bits = page.bits;
  if constexpr (std::is_same_v<T, double>) {
    if (page.sample_format == SAMPLEFORMAT_INT) return each([=](int64_t i) { return load_sample<int64_t>(row, i); });
    if (page.sample_format != SAMPLEFORMAT_IEEEFP) {
      return each([=](int64_t i) { return load_sample<uint64_t>(row, i); });
    }
  }
  if (bits == 8 * sizeof(T)) return each([=](int64_t i) { return load_sample<T>(row, i); });
  if constexpr (std::is_floating_point_v<T>) {
    each([=](int64_t i) { return f16_to_float(load_sample<uint16_t>(row, i)); });
  } else {
    const int64_t sign = std::is_signed_v<T> ? int64_t{1} << (bits - 1) : 0;
    each([=](int64_t i) { return (packed_sample(row, i, bits) ^ sign) - sign; });
  }
}

// A page's strips or tiles. A strip is a tile as wide as the page.
class TiffPieces {
 public:
  TiffPieces(TiffFile& file, const Box& box, double no_data, ReusedBuffer& scratch)
      : file_(file), box_(box), no_data_(no_data), scratch_(scratch) {}

  bool planar() const { return planar_; }

  // All `targets` lie in the plane.
  void read_plane(int plane, std::span<const TiffTarget> targets) {
    if (width_ == 0 || height_ == 0) file_.fail();
    for (int64_t top = 0; top < page_.height; top += height_) {
      for (int64_t left = 0; left < page_.width; left += width_) read_piece(plane, top, left, targets);
    }
  }

 private:
  void read_piece(int plane, int64_t top, int64_t left, std::span<const TiffTarget> targets) {
    TIFF* tiff = file_.get();
    const uint32_t piece = tiled_ ? TIFFComputeTile(tiff, left, top, 0, plane) : TIFFComputeStrip(tiff, top, plane);
    const int64_t bytes = row_bytes_ * (tiled_ ? height_ : std::min(height_, page_.height - top));
    const int64_t y0 = std::max<int64_t>(top, box_.top), y1 = std::min<int64_t>(top + height_, box_.bottom());
    const int64_t x0 = std::max<int64_t>(left, box_.left), x1 = std::min<int64_t>(left + width_, box_.right());
    const bool wanted = y0 < y1 && x0 < x1;

    file_.check_piece(piece);
    const auto stored_bytes = static_cast<int64_t>(TIFFGetStrileByteCount(tiff, piece));
    const bool left_out = stored_bytes == 0 && (tiled_ || !std::isnan(no_data_));  // As GDAL's sparse files do.
    if (!left_out && compression_ == COMPRESSION_NONE && stored_bytes < bytes) file_.fail();
    // Only by decoding a compressed piece can one tell that it is sound.
    const uint8_t* data = !left_out && (wanted || compression_ != COMPRESSION_NONE) ? decode(piece, bytes) : nullptr;
    if (!wanted) return;

    with_sample_type(type_, [&]<class T>(T) {
      const int count = static_cast<int>(x1 - x0);
      for (int64_t y = y0; y < y1; ++y) {
        for (const TiffTarget& target : targets) {
          T* out = reinterpret_cast<T*>(target.out) + (y - box_.top) * box_.size.width + (x0 - box_.left);
          if (left_out) {
            std::fill_n(out, count, filler<T>());
          } else {
            const int64_t first = (x0 - left) * step_ + (planar_ ? 0 : target.sample);
            unpack_samples(page_, data + (y - top) * row_bytes_, first, step_, count, out);
          }
        }
      }
    });
  }

  const uint8_t* decode(uint32_t piece, int64_t bytes) {
    uint8_t* data = scratch_.reserve(bytes);
    // These pass over some damage, which must not let the last image show through.
    if (compression_ == COMPRESSION_JPEG || compression_ == COMPRESSION_OJPEG || page_.bits == 1) {
      std::fill_n(data, bytes, 0);
    }
    if ((tiled_ ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(file_.get(), piece, data, bytes) != bytes) file_.fail();
    return data;
  }

  template <class T>
  T filler() const {
    using Limits = std::numeric_limits<T>;
    return no_data_ >= Limits::lowest() && no_data_ <= Limits::max() ? static_cast<T>(no_data_) : Limits::quiet_NaN();
  }

  TiffFile& file_;
  Box box_;
  double no_data_;
  ReusedBuffer& scratch_;
  TiffPage page_ = file_.page();
  SampleType type_ = sample_type_of(page_);
  int compression_ = file_.field<uint16_t>(TIFFTAG_COMPRESSION);
  bool tiled_ = TIFFIsTiled(file_.get()) != 0;
  bool planar_ = file_.field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  int64_t step_ = planar_ ? 1 : page_.samples;  // From one pixel's samples to the next's.
  int64_t width_ = tiled_ ? file_.field<uint32_t>(TIFFTAG_TILEWIDTH) : page_.width;
  int64_t height_ = file_.field<uint32_t>(tiled_ ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP);
  int64_t row_bytes_ = static_cast<int64_t>(page_.bytes_of(width_ * step_));
};

}  // namespace

SampleType sample_type_of(const TiffPage& page) {
  const int bits = page.bits;
  const bool floats = page.sample_format == SAMPLEFORMAT_IEEEFP, is_signed = page.sample_format == SAMPLEFORMAT_INT;
  if (page.sample_format == SAMPLEFORMAT_COMPLEXINT || page.sample_format == SAMPLEFORMAT_COMPLEXIEEEFP) {
    throw BadImage("TIFF of complex numbers is not supported; save their magnitude");
  }
  if (bits == 64) return SampleType::f64;  // NumPy's integers too, which seldom need more than a double's 53 bits.
  if (floats ? bits != 16 && bits != 32 : bits < 1 || bits > 32) {
    throw BadImage(fmt::format("{}-bit{} TIFF is not supported", bits, floats ? " floating-point" : ""));
  }
  if (floats) return SampleType::f32;
  if (bits <= 8) return is_signed ? SampleType::i8 : SampleType::u8;
  if (bits <= 16) return is_signed ? SampleType::i16 : SampleType::u16;
  return is_signed ? SampleType::i32 : SampleType::u32;
}

void read_tiff_samples(TiffFile& file, const Box& box, std::span<const TiffTarget> targets, double no_data,
                       ReusedBuffer& scratch) {
  file.check_storage();
  TiffPieces pieces(file, box, no_data, scratch);
  if (!pieces.planar()) return pieces.read_plane(0, targets);
  for (const TiffTarget& target : targets) pieces.read_plane(target.sample, {&target, 1});
}

}  // namespace tacit::formats
