#include "data/decoder.h"

#include <fmt/core.h>

#include "data/codecs/formats.h"

namespace tacit {
namespace {

// How EXIF's orientations 1 to 8 turn stored pixels upright: mirror the stored axes, then perhaps swap them.
struct Turn {
  explicit Turn(int orientation)
      : swap(orientation >= 5),
        mirror_x(orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8),
        mirror_y(orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7) {}

  ImageSize apply(ImageSize size) const { return swap ? ImageSize{size.width, size.height} : size; }

  Box stored_box(const Box& upright, ImageSize stored) const {
    Box box = swap ? Box{upright.left, upright.top, apply(upright.size)} : upright;
    if (mirror_y) box.top = stored.height - box.bottom();
    if (mirror_x) box.left = stored.width - box.right();
    return box;
  }

  Pixels apply(const Pixels& stored, ReusedBuffer& buffer) const {
    if (!swap && !mirror_x && !mirror_y) return stored;
    const ImageSize size = apply(stored.size);
    const uint8_t* corner = stored.at(mirror_y ? stored.size.height - 1 : 0, mirror_x ? stored.size.width - 1 : 0);
    int64_t down = mirror_y ? -stored.row_bytes : stored.row_bytes, across = mirror_x ? -3 : 3;
    if (swap) std::swap(down, across);
    uint8_t* const upright = buffer.reserve(size.rgb_bytes());
    uint8_t* out = upright;
    for (int y = 0; y < size.height; ++y) {
      for (int x = 0; x < size.width; ++x) {
        const uint8_t* pixel = corner + y * down + x * across;
        *out++ = pixel[0], *out++ = pixel[1], *out++ = pixel[2];
      }
    }
    return {upright, size};
  }

  bool swap, mirror_x, mirror_y;
};

// Each pixel of the result is the mean of a block of the source.
Pixels average_blocks(const Pixels& source, int factor, ReusedBuffer& buffer) {
  if (factor == 1) return source;
  const ImageSize size = source.size.reduced(factor);
  uint8_t* const reduced = buffer.reserve(size.rgb_bytes());
  uint8_t* out = reduced;
  for (int top = 0; top < source.size.height; top += factor) {
    const int height = std::min(factor, source.size.height - top);
    for (int left = 0; left < source.size.width; left += factor) {
      const int width = std::min(factor, source.size.width - left);
      int64_t red = 0, green = 0, blue = 0;
      for (int y = top; y < top + height; ++y) {
        for (const uint8_t *pixel = source.at(y, left), *end = pixel + 3 * width; pixel < end; pixel += 3) {
          red += pixel[0], green += pixel[1], blue += pixel[2];
        }
      }
      const double share = 1.0 / (1.0 * height * width);
      // NOLINTNEXTLINE(bugprone-incorrect-roundings): never negative.
      for (const int64_t sum : {red, green, blue}) *out++ = static_cast<uint8_t>(share * sum + 0.5);
    }
  }
  return {reduced, size};
}

}  // namespace

Decoder::Decoder(PixelFormat format) : format_(std::move(format)) {}
Decoder::~Decoder() = default;

ImageSize Decoder::open(const StoredImage& image) {
  image_ = image;
  if (image.bare_size.pixels() > 0) {
    codec_.reset();
    orientation_ = 1;
    return stored_size_ = upright_size_ = image.bare_size;
  }
  const formats::Format& format = formats::require_supported(image.bytes);
  if (!codec_ || format.name != codec_name_) codec_ = format.make_codec();
  codec_name_ = format.name;

  const formats::Header header = codec_->open(image.bytes);
  if (header.height < 1 || header.width < 1) throw BadImage("its header gives it no pixels");
  const double megapixels = 1e-6 * static_cast<double>(header.height) * static_cast<double>(header.width);
  if (megapixels > image.max_megapixels) {
    throw BadImage(fmt::format("its header claims {} x {} pixels, over the limit of {:g} megapixels (--max-megapixels)",
                               header.width, header.height, image.max_megapixels));
  }
  if (std::max(header.height, header.width) > formats::max_side) {
    throw BadImage(fmt::format("its header claims {} x {} pixels, and no side may exceed {}", header.width,
                               header.height, formats::max_side));
  }
  stored_size_ = {static_cast<int>(header.height), static_cast<int>(header.width)};
  orientation_ = header.orientation;
  return upright_size_ = Turn(orientation_).apply(stored_size_);
}

Pixels Decoder::decode(int reduction, const Box& region) {
  const Turn turn(orientation_);
  const Box wanted = turn.stored_box(region, stored_size_.reduced(reduction));
  // The codec reduces as far as it can, and block averages do the rest.
  const int by_codec = codec_ ? std::min(reduction, codec_->max_reduction()) : 1, rest = reduction / by_codec;
  const ImageSize whole = stored_size_.reduced(by_codec);
  const int top = wanted.top * rest, left = wanted.left * rest;
  const Box box{
      top,
      left,
      {std::min(wanted.bottom() * rest, whole.height) - top, std::min(wanted.right() * rest, whole.width) - left}};
  const Pixels stored =
      codec_ ? codec_->decode({by_codec, box, decoded_}) : Pixels{image_.bytes.data(), whole}.crop(box);
  const Pixels rgb = turn.apply(average_blocks(stored, rest, reduced_), upright_);
  if (format_.is_picture()) return rgb;
  uint8_t* const levels = levels_.reserve(format_.pixel_bytes() * rgb.size.pixels());
  auto* out = reinterpret_cast<uint16_t*>(levels);
  for (int y = 0; y < rgb.size.height; ++y) {
    for (int x = 0; x < rgb.size.width; ++x) {
      for (const int band : format_.bands) *out++ = 257 * rgb.at(y, x)[std::min(band, 2)];
    }
  }
  return {levels, rgb.size, format_.pixel_bytes()};
}

void Decoder::verify() { decode(8); }

}  // namespace tacit
