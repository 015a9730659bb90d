// PNG through libpng. Gamma and colour profiles are ignored, as training pipelines do.
#include <fmt/core.h>
#include <png.h>

#include <array>
#include <csetjmp>
#include <cstring>

#include "data/codecs/exif.h"

namespace tacit::formats {
namespace {

// The eXIf chunk may come after the pixels, where libpng would find it too late.
int orientation_of(Bytes file) {
  const ByteReader field{file, true};
  for (uint64_t at = 8; at + 12 <= file.size(); at += uint64_t{12} + field(at, 4)) {
    if (as_text(file.subspan(at + 4, 4)) != "eXIf") continue;
    return exif_orientation(file.subspan(at + 8, std::min<uint64_t>(field(at, 4), file.size() - at - 8)));
  }
  return 1;
}

class PngCodec final : public Codec {
 public:
  ~PngCodec() override { close(); }

  Header open(Bytes file) override {
    close();
    unread_ = file;
    ran_out_ = false;
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, png_const_charp) {});
    info_ = png_create_info_struct(png_);
    if (info_ == nullptr) throw std::bad_alloc();
    guarded([&] {
      png_set_read_fn(png_, this, read_bytes);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);             // The caller has its own.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);  // Skips all but those of the pixels.
      png_read_info(png_, info_);
    });
    const bool grey = (png_get_color_type(png_, info_) & PNG_COLOR_MASK_COLOR) == 0;
    const bool deep = png_get_bit_depth(png_, info_) == 16;
    return {png_get_image_height(png_, info_), png_get_image_width(png_, info_), orientation_of(file),
            grey_or_rgb(grey, deep ? SampleType::u16 : SampleType::u8), deep};
  }

  Pixels decode(const Request& request) override {
    guarded([&] { png_set_gray_to_rgb(png_); });
    uint8_t* pixels = read_rows(request.buffer);
    if (png_get_channels(png_, info_) == 4) flatten_alpha(pixels, size().pixels());
    return Pixels{pixels, size()}.crop(request.region);
  }

  Samples read(const Request& request, std::span<const int> bands) override {
    guarded([&] { png_set_swap(png_); });  // To little-endian.
    const uint8_t* pixels = read_rows(request.buffer);
    const int channels = png_get_channels(png_, info_);
    const Pixels region = Pixels{pixels, size(), 2 * channels}.crop(request.region);
    return interleaved_samples(region, SampleType::u16, bands, channels % 2 == 0);
  }

 private:
  ImageSize size() const {
    return {static_cast<int>(png_get_image_height(png_, info_)), static_cast<int>(png_get_image_width(png_, info_))};
  }

  // With a palette looked up, and a transparent colour made alpha.
  uint8_t* read_rows(ReusedBuffer& buffer) {
    int passes = 0;
    guarded([&] {
      png_set_expand(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const size_t row_bytes = png_get_rowbytes(png_, info_);
    const int height = size().height;
    uint8_t* pixels = buffer.reserve(row_bytes * height);
    guarded([&] {
      for (int pass = 0; pass < passes; ++pass) {
        for (int y = 0; y < height; ++y) png_read_row(png_, pixels + y * row_bytes, nullptr);
      }
    });
    return pixels;
  }

  static void read_bytes(png_structp png, png_bytep out, size_t count) {
    auto& self = *static_cast<PngCodec*>(png_get_io_ptr(png));
    self.ran_out_ = count > self.unread_.size();
    if (self.ran_out_) png_error(png, truncated);
    std::memcpy(out, self.unread_.data(), count);
    self.unread_ = self.unread_.subspan(count);
  }

  static void on_error(png_structp png, png_const_charp message) {
    auto& self = *static_cast<PngCodec*>(png_get_error_ptr(png));
    std::strncpy(self.message_.data(), message, self.message_.size() - 1);
    png_longjmp(png, 1);
  }

  // libpng reports errors by a long jump, so `calls` must own nothing that has a destructor.
  void guarded(const auto& calls) {
    if (setjmp(png_jmpbuf(png_)) == 0) return calls();
    throw BadImage(ran_out_ ? truncated : fmt::format("the PNG data is damaged ({})", message_.data()));
  }

  void close() { png_destroy_read_struct(&png_, &info_, nullptr); }

  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  Bytes unread_;
  bool ran_out_ = false;
  std::array<char, 128> message_{};
};

}  // namespace

std::unique_ptr<Codec> make_png_codec() { return std::make_unique<PngCodec>(); }

}  // namespace tacit::formats
