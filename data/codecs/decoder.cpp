#include "data/decoder.h"

#include <fmt/core.h>

#include <array>
#include <numeric>

#include "data/codecs/formats.h"
#include "data/codecs/geometry.h"

namespace tacit {
namespace {

void check_claims(const formats::Header& header, double max_megapixels) {
  constexpr int bands_at_the_limit = 4;
  if (header.height < 1 || header.width < 1) throw BadImage("its header gives it no pixels");
  const double megapixels = 1e-6 * static_cast<double>(header.height) * static_cast<double>(header.width);
  if (megapixels > max_megapixels) {
    throw BadImage(fmt::format("its header claims {} x {} pixels, over the limit of {:g} megapixels (--max-megapixels)",
                               header.width, header.height, max_megapixels));
  }
  if (std::max(header.height, header.width) > formats::max_side) {
    throw BadImage(fmt::format("its header claims {} x {} pixels, and no side may exceed {}", header.width,
                               header.height, formats::max_side));
  }
  if (header.bands.count > max_bands) {
    throw BadImage(fmt::format("its header claims {} bands, over the limit of {}", header.bands.count, max_bands));
  }
  if (megapixels * header.bands.count > bands_at_the_limit * max_megapixels) {
    throw BadImage(
        fmt::format("its header claims {} bands of {} x {} pixels, over the limit of {} bands of {:g} megapixels "
                    "(--max-megapixels)",
                    header.bands.count, header.width, header.height, bands_at_the_limit, max_megapixels));
  }
}

std::string bands_text(int count) { return fmt::format("{} band{}", count, count == 1 ? "" : "s"); }

bool needs_luma(const PixelFormat& format, const StoredBands& stored) {
  return !format.is_picture() && format.stored_bands == 1 && stored.count == 3 && stored.rgb;
}

// The stored bands that the format's are made of.
std::span<const int> pick_bands(const PixelFormat& format, const StoredBands& stored) {
  static constexpr std::array rgb{0, 1, 2};
  static constexpr std::array<int, max_bands> grey{};
  if (needs_luma(format, stored)) return rgb;
  if (format.is_picture()) {
    if (stored.count == 1) return std::span(grey).first(3);
    if (stored.count == 3 || (stored.count > 3 && stored.rgb)) return rgb;
    throw BadImage(fmt::format("it has {}, which are neither grey nor RGB (--bands)", bands_text(stored.count)));
  }
  if (stored.count == 1 && format.stored_bands == 3 && format.band_count() <= max_bands) {
    return std::span(grey).first(format.band_count());
  }
  if (format.stored_bands > 0 && stored.count != format.stored_bands) {
    throw BadImage(fmt::format("it has {}, and must have {}", bands_text(stored.count), format.stored_bands));
  }
  if (const int last = std::ranges::max(format.bands); last >= stored.count) {
    throw BadImage(fmt::format("it has {}, and so no band {} (--bands)", bands_text(stored.count), last + 1));
  }
  return format.bands;
}

}  // namespace

Decoder::Decoder(PixelFormat format) : format_(std::move(format)) {}
Decoder::~Decoder() = default;

ImageSize Decoder::open(const StoredImage& image) {
  image_ = image;
  if (image.bare_size.pixels() > 0) {
    codec_.reset();
    bands_ = image.bare_bands;
    if (bands_.count < 1 || bands_.count > max_bands) {
      throw BadImage(fmt::format("it has {}, and must have from 1 to {}", bands_text(bands_.count), max_bands));
    }
    by_samples_ = bands_.deep() || bands_.count != 3;
    orientation_ = 1;
    return stored_size_ = upright_size_ = image.bare_size;
  }
  const formats::Format& format = formats::require_supported(image.bytes);
  if (!codec_ || format.name != codec_name_) codec_ = format.make_codec();
  codec_name_ = format.name;

  const formats::Header header = codec_->open(image.bytes);
  check_claims(header, image.max_megapixels);
  stored_size_ = {static_cast<int>(header.height), static_cast<int>(header.width)};
  bands_ = header.bands;
  by_samples_ = header.by_samples;
  orientation_ = header.orientation;
  return upright_size_ = formats::Turn(orientation_).apply(stored_size_);
}

Pixels Decoder::decode(int reduction, const Box& region) {
  const formats::Turn turn(orientation_);
  const Box wanted = turn.stored_box(region, stored_size_.reduced(reduction));
  // The codec reduces as far as it can, and block averages do the rest.
  const int by_codec = codec_ ? std::min(reduction, codec_->max_reduction()) : 1, rest = reduction / by_codec;
  const ImageSize whole = stored_size_.reduced(by_codec);
  const int top = wanted.top * rest, left = wanted.left * rest;
  const Box box{
      top,
      left,
      {std::min(wanted.bottom() * rest, whole.height) - top, std::min(wanted.right() * rest, whole.width) - left}};
  return turn.apply(formats::average_blocks(read_pixels(by_codec, box), rest, reduced_), upright_);
}

void Decoder::verify() {
  std::vector<int> all(bands_.count);
  std::iota(all.begin(), all.end(), 0);
  if (codec_) read_samples(all, codec_->max_reduction(), {0, 0, {1, 1}});
}

formats::Samples Decoder::samples() { return read_samples(pick_bands(format_, bands_), 1, {0, 0, stored_size_}); }

Pixels Decoder::read_pixels(int reduction, const Box& box) {
  if (format_.is_picture() && !by_samples_) return read_rgb(reduction, box);
  const formats::Samples samples = read_samples(pick_bands(format_, bands_), reduction, box);
  if (format_.is_picture()) return formats::scale_samples<uint8_t>(samples, format_.ranges, scaled_);
  const Pixels levels = formats::scale_samples<uint16_t>(samples, format_.ranges, scaled_);
  if (!needs_luma(format_, bands_)) return levels;
  return formats::luma_levels(levels, bands_.deep(), format_.band_count(), decoded_);
}

Pixels Decoder::read_rgb(int reduction, const Box& box) {
  return codec_ ? codec_->decode({reduction, box, decoded_}) : Pixels{image_.bytes.data(), stored_size_}.crop(box);
}

formats::Samples Decoder::read_samples(std::span<const int> bands, int reduction, const Box& box) {
  if (!by_samples_) return formats::interleaved_samples(read_rgb(reduction, box), SampleType::u8, bands);
  if (codec_) return codec_->read({reduction, box, decoded_}, bands);
  const Pixels bare{image_.bytes.data(), stored_size_, bands_.count * formats::bytes_per_sample(bands_.type)};
  return formats::interleaved_samples(bare.crop(box), bands_.type, bands);
}

}  // namespace tacit
