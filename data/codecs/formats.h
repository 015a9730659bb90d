// Image file formats: how each is recognised, and what its decoder provides.
#pragma once

#include <memory>
#include <string_view>

#include "data/samples.h"

namespace tacit::formats {

using Bytes = std::span<const uint8_t>;

constexpr int64_t max_side = 1'000'000;
constexpr const char* truncated = "the file is truncated";

struct Header {
  int64_t height, width;  // As stored and as claimed: the caller checks them.
  int orientation = 1;    // EXIF's, 1 to 8.
  StoredBands bands;
  bool by_samples = false;  // Whether to call the codec's `read`, and not its `decode`.
};

constexpr StoredBands grey_or_rgb(bool grey, SampleType type = SampleType::u8) { return {grey ? 1 : 3, !grey, type}; }

struct Request {
  int reduction;
  Box region;  // Of the stored image, after reduction.
  ReusedBuffer& buffer;
};

// Decodes one file after another. Throws BadImage.
class Codec {
 public:
  virtual ~Codec() = default;
  // Takes no memory in proportion to the size that the file claims.
  virtual Header open(Bytes file) = 0;
  virtual int max_reduction() const { return 1; }
  // The region's pixels as 8-bit RGB, in the request's buffer.
  virtual Pixels decode(const Request& request) = 0;
  // The region's samples, likewise. `bands` may repeat.
  virtual Samples read(const Request& /*request*/, std::span<const int> /*bands*/) {
    throw std::logic_error("this codec has only 8-bit RGB");
  }
};

std::unique_ptr<Codec> make_jpeg_codec();
std::unique_ptr<Codec> make_png_codec();
std::unique_ptr<Codec> make_webp_codec();
std::unique_ptr<Codec> make_tiff_codec();
std::unique_ptr<Codec> make_bmp_codec();
std::unique_ptr<Codec> make_pnm_codec();
std::unique_ptr<Codec> make_gif_codec();
std::unique_ptr<Codec> make_heif_codec();
std::unique_ptr<Codec> make_avif_codec();

struct Format {
  std::string_view name;
  std::unique_ptr<Codec> (*make_codec)();  // Null for a kind of image that we can only name.
};

// How much of a file these two look at.
constexpr size_t signature_bytes = 32;
// Null if the file is no image.
const Format* recognize(Bytes start);
// Throws BadImage, saying what the file is instead.
const Format& require_supported(Bytes start);

// ---- For codecs ----

inline std::string_view as_text(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

// Reads unsigned integers at given offsets, and throws BadImage past the end.
struct ByteReader {
  Bytes bytes;
  bool big_endian = false;

  uint32_t operator()(uint64_t offset, int size) const {
    if (offset + size > bytes.size()) throw BadImage(truncated);
    uint32_t value = 0;
    for (int i = 0; i < size; ++i) value = value << 8 | bytes[offset + (big_endian ? i : size - 1 - i)];
    return value;
  }
};

[[noreturn]] void refuse_camera_raw();

// a b / 255, rounded.
constexpr uint8_t multiply_levels(int a, int b) { return static_cast<uint8_t>((a * b + 127) / 255); }

constexpr uint8_t on_white(int level, int alpha, bool premultiplied = false) {
  return premultiplied ? std::min(level + 255 - alpha, 255) : 255 - multiply_levels(255 - level, alpha);
}

// Lays RGBA pixels on white, and packs them as RGB in the same memory.
void flatten_alpha(uint8_t* pixels, int64_t count, bool premultiplied = false);

}  // namespace tacit::formats
