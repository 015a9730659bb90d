// Windows and OS/2 bitmaps: palettes of 1, 4 or 8 bits, perhaps run-length coded, and 16, 24 or 32 bits a pixel.
#include <fmt/core.h>

#include <array>
#include <bit>
#include <cstdlib>

#include "data/codecs/formats.h"

namespace tacit::formats {
namespace {

enum Compression : uint32_t { none = 0, runs_of_8 = 1, runs_of_4 = 2, masks = 3, masks_with_alpha = 6 };

// The bits of `value` under `mask`, scaled to 0 ... 255.
int level_under(uint32_t value, uint32_t mask) {
  if (mask == 0) return 0;
  const int shift = std::countr_zero(mask);
  const uint64_t level = (value & mask) >> shift, top = mask >> shift;
  return static_cast<int>(top == 255 ? level : (level * 255 + top / 2) / top);
}

class BmpCodec final : public Codec {
 public:
  Header open(Bytes file) override {
    field_ = {file};
    const uint32_t header_bytes = field_(14, 4);
    const bool os2 = header_bytes == 12;
    width_ = os2 ? field_(18, 2) : field_(18, 4);
    const int64_t height = os2 ? int64_t{field_(20, 2)} : static_cast<int32_t>(field_(22, 4));
    height_ = std::abs(height);
    top_down_ = height < 0;
    bits_ = field_(os2 ? 24 : 28, 2);
    compression_ = os2 ? none : field_(30, 4);
    if (!supported()) {
      throw BadImage(
          fmt::format("BMP of {} bits with compression {} is not supported; convert it to PNG", bits_, compression_));
    }
    if (bits_ <= 8) {
      const uint32_t used = os2 ? 0 : field_(46, 4);
      read_palette(uint64_t{14} + header_bytes, used == 0 ? 1U << bits_ : std::min(used, 256U), os2 ? 3 : 4);
    } else if (compression_ != none) {
      const bool alpha = header_bytes >= 56 || compression_ == masks_with_alpha;
      masks_ = {field_(54, 4), field_(58, 4), field_(62, 4), alpha ? field_(66, 4) : 0};
    } else {
      masks_ = bits_ == 16 ? Masks{0x7c00, 0x3e0, 0x1f, 0} : Masks{0xff0000, 0xff00, 0xff, 0};
    }
    return {height_, width_};
  }

  Pixels decode(const Request& request) override {
    const ImageSize size{static_cast<int>(height_), static_cast<int>(width_)};
    const uint64_t start = field_(10, 4);
    const uint64_t row_bytes = (width_ * bits_ + 31) / 32 * 4;
    const bool runs = compression_ == runs_of_8 || compression_ == runs_of_4;
    const uint64_t end = start + (height_ - 1) * row_bytes + (width_ * bits_ + 7) / 8;
    if (!runs && end > field_.bytes.size()) throw BadImage(truncated);
    pixels_ = request.buffer.reserve(size.rgb_bytes());
    if (runs) {
      decode_runs(start);
    } else {
      for (int64_t y = 0; y < height_; ++y) decode_row(start + y * row_bytes, y);
    }
    return Pixels{pixels_, size}.crop(request.region);
  }

 private:
  using Masks = std::array<uint32_t, 4>;  // Red, green, blue and alpha.

  bool supported() const {
    switch (compression_) {
      case none: return bits_ == 1 || bits_ == 4 || bits_ == 8 || bits_ == 16 || bits_ == 24 || bits_ == 32;
      case runs_of_8: return bits_ == 8;
      case runs_of_4: return bits_ == 4;
      case masks:
      case masks_with_alpha: return bits_ == 16 || bits_ == 24 || bits_ == 32;
      default: return false;
    }
  }

  void read_palette(uint64_t at, uint32_t colors, uint64_t entry_bytes) {
    palette_ = {};
    for (uint32_t i = 0; i < colors; ++i) {
      for (int c = 0; c < 3; ++c) palette_[i][c] = field_(at + i * entry_bytes + 2 - c, 1);
    }
  }

  // `y` counts rows in the file's order.
  uint8_t* pixel(int64_t y, int64_t x) { return pixels_ + 3 * ((top_down_ ? y : height_ - 1 - y) * width_ + x); }

  // The palette index that is `i` places from byte `at`.
  uint32_t index(uint64_t at, uint64_t i) const {
    const uint64_t bit = i * bits_;
    return field_(at + bit / 8, 1) >> (8 - bits_ - bit % 8) & ((1U << bits_) - 1);
  }

  void paint(int64_t y, int64_t x, uint32_t index) {
    if (y < height_ && x < width_) std::copy_n(palette_[index].data(), 3, pixel(y, x));
  }

  void decode_row(uint64_t at, int64_t y) {
    const int bytes = static_cast<int>(bits_ / 8);
    for (int64_t x = 0; x < width_; ++x) {
      if (bits_ <= 8) {
        paint(y, x, index(at, x));
        continue;
      }
      const uint32_t value = field_(at + x * bytes, bytes);
      const int alpha = masks_[3] != 0 ? level_under(value, masks_[3]) : 255;
      for (int c = 0; c < 3; ++c) pixel(y, x)[c] = on_white(level_under(value, masks_[c]), alpha);
    }
  }

  // Pairs of a count and a colour. A count of 0 is an escape.
  void decode_runs(uint64_t at) {
    enum Escape : uint32_t { end_of_row, end_of_image, jump };
    for (int64_t i = 0; i < height_ * width_; ++i) paint(i / width_, i % width_, 0);
    for (int64_t y = 0, x = 0; y < height_;) {
      const uint32_t count = field_(at, 1), code = field_(at + 1, 1);
      at += 2;
      if (count > 0) {
        for (uint32_t i = 0; i < count; ++i) paint(y, x++, index(at - 1, i % (8 / bits_)));
      } else if (code == end_of_image) {
        return;
      } else if (code == end_of_row) {
        x = 0, ++y;
      } else if (code == jump) {
        x += field_(at, 1), y += field_(at + 1, 1);
        at += 2;
      } else {  // That many indices, padded to two bytes.
        for (uint32_t i = 0; i < code; ++i) paint(y, x++, index(at, i));
        at += (code * bits_ + 15) / 16 * 2;
      }
    }
  }

  ByteReader field_;
  int64_t height_ = 0, width_ = 0;
  bool top_down_ = false;
  uint32_t bits_ = 0, compression_ = none;
  Masks masks_{};
  std::array<std::array<uint8_t, 3>, 256> palette_{};
  uint8_t* pixels_ = nullptr;
};

}  // namespace

std::unique_ptr<Codec> make_bmp_codec() { return std::make_unique<BmpCodec>(); }

}  // namespace tacit::formats
