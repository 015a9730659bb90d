// The first page of a TIFF, through libtiff's RGBA interface: any of its compressions, in strips or tiles.
#include <fmt/core.h>
#include <tiffio.h>

#include <array>
#include <cstdio>
#include <cstring>

#include "data/codecs/formats.h"

namespace tacit::formats {
namespace {

// libtiff 4.5 loses its place between the rows of a tile of grey that the image's right edge cuts, if a pixel
// has several bytes. This hands its routine one row at a time.
struct Converter : TIFFRGBAImage {
  void go_row_by_row() {
    convert_rows = put.contig;
    put.contig = [](TIFFRGBAImage* image, uint32_t* out, uint32_t x, uint32_t y, uint32_t width, uint32_t height,
                    int32_t in_gap, int32_t out_gap, unsigned char* in) {
      const int64_t in_row = (int64_t{width} + in_gap) * image->samplesperpixel * image->bitspersample / 8;
      for (uint32_t row = 0; row < height; ++row) {
        static_cast<Converter*>(image)->convert_rows(image, out + row * (int64_t{width} + out_gap), x, y + row, width,
                                                     1, 0, 0, in + row * in_row);
      }
    };
  }

  tileContigRoutine convert_rows;
};

class TiffCodec final : public Codec {
 public:
  Header open(Bytes file) override {
    file_ = file;
    connect("rm");  // Not mapped, so that `read` sees any attempt to pass the end.
    const int bits = field<uint16_t>(TIFFTAG_BITSPERSAMPLE), format = field<uint16_t>(TIFFTAG_SAMPLEFORMAT);
    if (bits > 16 || format == SAMPLEFORMAT_IEEEFP || format == SAMPLEFORMAT_INT) {
      const char* kind = format == SAMPLEFORMAT_IEEEFP ? " floating-point"
                         : format == SAMPLEFORMAT_INT  ? " signed"
                                                       : "";
      throw BadImage(fmt::format("{}-bit{} TIFF is not supported; convert it to 8 or 16 unsigned bits", bits, kind));
    }
    const int orientation = field<uint16_t>(TIFFTAG_ORIENTATION);
    return {field<uint32_t>(TIFFTAG_IMAGELENGTH), field<uint32_t>(TIFFTAG_IMAGEWIDTH),
            orientation >= 1 && orientation <= 8 ? orientation : 1};
  }

  Pixels decode(const Request& request) override {
    connect("r");  // Mapped: it saves a copy, and libtiff 4.5 refuses some uncompressed tiles otherwise.
    Converter image{};
    if (TIFFRGBAImageBegin(&image, tiff_.get(), 1, message_.data()) == 0) {
      throw BadImage(fmt::format("this kind of TIFF is not supported ({})", message_.data()));
    }
    const std::unique_ptr<TIFFRGBAImage, decltype(&TIFFRGBAImageEnd)> end(&image, TIFFRGBAImageEnd);
    image.req_orientation = image.orientation;  // As stored: libtiff can mirror, but not turn.
    const ImageSize size{static_cast<int>(image.height), static_cast<int>(image.width)};
    check_pieces(size);
    const bool grey = image.isContig != 0 &&
                      (image.photometric == PHOTOMETRIC_MINISBLACK || image.photometric == PHOTOMETRIC_MINISWHITE);
    if (grey && image.bitspersample >= 8) image.go_row_by_row();
    uint8_t* pixels = request.buffer.reserve(4 * size.pixels());
    if (TIFFRGBAImageGet(&image, reinterpret_cast<uint32_t*>(pixels), image.width, image.height) == 0) fail();

    // libtiff multiplies colours by their alpha, but leaves grey as it is stored.
    const bool multiplied = !(grey && image.alpha == EXTRASAMPLE_UNASSALPHA);
    for (int64_t i = 0; i < size.pixels(); ++i) {
      uint32_t abgr = 0;
      std::memcpy(&abgr, pixels + 4 * i, sizeof abgr);
      const int alpha = static_cast<int>(TIFFGetA(abgr));
      for (int c = 0; c < 3; ++c) {
        const int level = static_cast<int>(abgr >> 8 * c & 0xffU);
        pixels[3 * i + c] = multiplied ? std::min(level + 255 - alpha, 255) : on_white(level, alpha);
      }
    }
    return Pixels{pixels, size}.crop(request.region);
  }

 private:
  void connect(const char* mode) {
    tiff_.reset();
    position_ = 0;
    ran_out_ = false;
    message_[0] = '\0';
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(TIFFOpenOptionsAlloc(),
                                                                                   TIFFOpenOptionsFree);
    const auto ignore_warning = [](TIFF*, void*, const char*, const char*, va_list) { return 1; };
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), ignore_warning, nullptr);
    const auto write = [](thandle_t, void*, tmsize_t) { return tmsize_t{-1}; };
    const auto close = [](thandle_t) { return 0; };
    const auto size = [](thandle_t self) { return toff_t{of(self).file_.size()}; };
    const auto unmap = [](thandle_t, void*, toff_t) {};
    tiff_.reset(TIFFClientOpenExt("", mode, this, read, write, seek, close, size, map, unmap, options.get()));
    if (!tiff_ || ran_out_) fail();  // libtiff would do without a palette that was cut off.
  }

  // Strips or tiles.
  void check_pieces(ImageSize size) const {
    const bool tiled = TIFFIsTiled(tiff_.get()) != 0;
    const uint64_t tile_pixels =
        tiled ? uint64_t{field<uint32_t>(TIFFTAG_TILEWIDTH)} * field<uint32_t>(TIFFTAG_TILELENGTH) : 0;
    if (tile_pixels > 4 * static_cast<uint64_t>(size.pixels()) + (1 << 24)) {
      throw BadImage("the TIFF data is damaged (its tiles are far larger than the image)");
    }
    const uint32_t pieces = tiled ? TIFFNumberOfTiles(tiff_.get()) : TIFFNumberOfStrips(tiff_.get());
    for (uint32_t i = 0; i < pieces; ++i) {
      const uint64_t end = TIFFGetStrileOffset(tiff_.get(), i) + TIFFGetStrileByteCount(tiff_.get(), i);
      if (end > file_.size()) throw BadImage(truncated);
    }
  }

  static TiffCodec& of(thandle_t self) { return *static_cast<TiffCodec*>(self); }

  static tmsize_t read(thandle_t handle, void* out, tmsize_t wanted) {
    TiffCodec& self = of(handle);
    const Bytes rest = self.file_.subspan(std::min<toff_t>(self.position_, self.file_.size()));
    const tmsize_t count = std::min<tmsize_t>(wanted, std::ssize(rest));
    std::copy_n(rest.data(), count, static_cast<uint8_t*>(out));
    self.position_ += count;
    self.ran_out_ = self.ran_out_ || count < wanted;
    return count;
  }

  static int map(thandle_t handle, void** start, toff_t* size) {
    *start = const_cast<uint8_t*>(of(handle).file_.data());
    *size = of(handle).file_.size();
    return 1;
  }

  static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    TiffCodec& self = of(handle);
    return self.position_ = offset + (whence == SEEK_CUR ? self.position_ : whence == SEEK_END ? self.file_.size() : 0);
  }

  static int on_error(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format, va_list arguments) {
    auto& message = of(handle).message_;
    if (message[0] == '\0') std::vsnprintf(message.data(), message.size(), format, arguments);
    return 1;
  }

  template <class T>
  T field(uint32_t tag) const {
    T value = 0;
    TIFFGetFieldDefaulted(tiff_.get(), tag, &value);
    return value;
  }

  [[noreturn]] void fail() const {
    throw BadImage(ran_out_ ? truncated : fmt::format("the TIFF data is damaged ({})", message_.data()));
  }

  Bytes file_;
  toff_t position_ = 0;
  bool ran_out_ = false;
  std::array<char, 1024> message_{};  // The size that TIFFRGBAImageBegin asks for.
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

}  // namespace

std::unique_ptr<Codec> make_tiff_codec() { return std::make_unique<TiffCodec>(); }

}  // namespace tacit::formats
