// Netpbm's P1 to P6: bitmaps, grey and colour, as text or binary, with any maximum up to 65535. Also PFM's
// floats.
#include <cctype>

#include "data/codecs/formats.h"

namespace tacit::formats {
namespace {

class PnmCodec final : public Codec {
 public:
  Header open(Bytes file) override {
    field_ = {file, true};
    const int kind = file[1] - '0';
    floats_ = file[1] == 'f' || file[1] == 'F';
    text_ = kind <= 3;
    bitmap_ = kind == 1 || kind == 4;
    channels_ = kind == 3 || kind == 6 || file[1] == 'F' ? 3 : 1;
    at_ = 2;
    width_ = number();
    height_ = number();
    if (floats_) read_byte_order();
    maximum_ = bitmap_ || floats_ ? 1 : number();
    if (maximum_ < 1 || maximum_ > 65535) throw BadImage("the PNM header's maximum is not from 1 to 65535");
    ++at_;  // One white space ends the header.
    type_ = floats_ ? SampleType::f32 : maximum_ > 255 ? SampleType::u16 : SampleType::u8;
    return {height_, width_, 1, grey_or_rgb(channels_ == 1, type_), type_ != SampleType::u8};
  }

  Samples read(const Request& request, std::span<const int> bands) override {
    const ImageSize size{static_cast<int>(height_), static_cast<int>(width_)};
    const int bytes = bytes_per_sample(type_);
    const int64_t row = width_ * channels_;
    if (at_ + height_ * row * (text_ ? 1 : bytes) > field_.bytes.size()) throw BadImage(truncated);
    uint8_t* const pixels = request.buffer.reserve(height_ * row * bytes);
    if (floats_) {
      for (int64_t y = height_ - 1; y >= 0; --y) {  // From the bottom up.
        for (int64_t i = 0; i < row; ++i) reinterpret_cast<uint32_t*>(pixels)[y * row + i] = next_binary(4);
      }
    } else {
      for (int64_t i = 0; i < height_ * row; ++i) {
        reinterpret_cast<uint16_t*>(pixels)[i] = std::min<int64_t>(text_ ? number() : next_binary(2), maximum_);
      }
    }
    Samples samples = interleaved_samples(Pixels{pixels, size, channels_ * bytes}.crop(request.region), type_, bands);
    samples.maximum = static_cast<double>(maximum_);
    return samples;
  }

  Pixels decode(const Request& request) override {
    const ImageSize size{static_cast<int>(height_), static_cast<int>(width_)};
    const int64_t least_bytes = bitmap_ && !text_ ? (width_ + 7) / 8 * height_ : size.pixels() * channels_;
    if (at_ + least_bytes > field_.bytes.size()) throw BadImage(truncated);
    uint8_t* const pixels = request.buffer.reserve(size.rgb_bytes());
    if (!text_ && channels_ == 3 && maximum_ == 255) {
      std::copy_n(field_.bytes.data() + at_, size.rgb_bytes(), pixels);
    } else {
      uint8_t* out = pixels;
      for (int64_t y = 0; y < height_; ++y) {
        for (int64_t i = 0; i < width_ * channels_; ++i) out = std::fill_n(out, 3 / channels_, next_level(i));
      }
    }
    return Pixels{pixels, size}.crop(request.region);
  }

 private:
  // A decimal number of at most `digits` digits, after any white space and comments.
  int64_t number(int digits = 18) {
    for (bool comment = false;; ++at_) {
      const int c = static_cast<int>(field_(at_, 1));
      comment = c == '#' || (comment && c != '\n' && c != '\r');
      if (comment || std::isspace(c) != 0) continue;
      if (std::isdigit(c) == 0) throw BadImage("the PNM data is damaged (a number was expected)");
      break;
    }
    int64_t value = 0;
    for (; digits > 0 && at_ < field_.bytes.size() && std::isdigit(field_.bytes[at_]) != 0; --digits) {
      value = 10 * value + (field_.bytes[at_++] - '0');
    }
    return value;
  }

  // PFM has a scale in place of the maximum. Only its sign matters.
  void read_byte_order() {
    const auto at_space = [&] { return std::isspace(static_cast<int>(field_(at_, 1))) != 0; };
    while (at_space()) ++at_;
    field_.big_endian = field_(at_, 1) != '-';
    while (!at_space()) ++at_;
  }

  uint32_t next_binary(int bytes) {
    at_ += bytes;
    return field_(at_ - bytes, bytes);
  }

  // The next sample, which is the i-th of its row, in 0 ... 255.
  uint8_t next_level(int64_t i) {
    int64_t value = 0;
    if (text_) {
      value = bitmap_ ? number(1) : number();
    } else if (bitmap_) {
      value = field_(at_, 1) >> (7 - i % 8) & 1U;
      if (i % 8 == 7 || i == width_ - 1) ++at_;
    } else {
      value = next_binary(1);
    }
    if (bitmap_) return value == 0 ? 255 : 0;
    return static_cast<uint8_t>((std::min(value, maximum_) * 255 + maximum_ / 2) / maximum_);
  }

  ByteReader field_;
  uint64_t at_ = 0;
  bool text_ = false, bitmap_ = false, floats_ = false;
  SampleType type_ = SampleType::u8;
  int channels_ = 1;
  int64_t height_ = 0, width_ = 0, maximum_ = 1;
};

}  // namespace

std::unique_ptr<Codec> make_pnm_codec() { return std::make_unique<PnmCodec>(); }

}  // namespace tacit::formats
