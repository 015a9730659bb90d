// A still AVIF, or the first frame of a moving one, through libavif.
#include <avif/avif.h>
#include <fmt/core.h>

#include <array>

#include "data/codecs/video_stills.h"

namespace tacit::formats {
namespace {

struct Libavif {
  // Its structures change between releases, so only the library that matches the header will do.
  static constexpr int abi = AVIF_VERSION_MAJOR == 0 ? 4 + AVIF_VERSION_MINOR : 15 + AVIF_VERSION_MAJOR;

  CodecLibrary library{"AVIF", fmt::format("libavif.so.{}", abi), fmt::format("libavif{}", abi), "libavif"};
  TACIT_CODEC_FUNCTION(avifDecoderCreate);
  TACIT_CODEC_FUNCTION(avifDecoderDestroy);
  TACIT_CODEC_FUNCTION(avifDecoderSetIOMemory);
  TACIT_CODEC_FUNCTION(avifDecoderParse);
  TACIT_CODEC_FUNCTION(avifDecoderNextImage);
  TACIT_CODEC_FUNCTION(avifCropRectConvertCleanApertureBox);
  TACIT_CODEC_FUNCTION(avifRGBImageSetDefaults);
  TACIT_CODEC_FUNCTION(avifImageYUVToRGB);
  TACIT_CODEC_FUNCTION(avifResultToString);
};

const Libavif& libavif() {
  static const Libavif loaded;
  return loaded;
}

// As EXIF would number the file's turn and mirror. Its EXIF block only repeats them.
int avif_orientation(const avifImage& image) {
  // By quarter turns anticlockwise, and then by the mirror: none, top for bottom, or left for right.
  constexpr std::array<std::array<int, 3>, 4> orientations{{{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}}};
  const auto [axis] = image.imir;  // Its name differs between releases.
  const int turns = (image.transformFlags & AVIF_TRANSFORM_IROT) != 0 ? image.irot.angle % 4 : 0;
  return orientations[turns][(image.transformFlags & AVIF_TRANSFORM_IMIR) != 0 ? 1 + axis % 2 : 0];
}

class AvifCodec final : public Codec {
 public:
  Header open(Bytes file) override {
    require_whole_boxes(file);
    decoder_.reset(lib_.avifDecoderCreate());
    if (!decoder_) throw std::bad_alloc();
    decoder_->maxThreads = 1;
    decoder_->ignoreExif = decoder_->ignoreXMP = AVIF_TRUE;
    decoder_->strictFlags = AVIF_STRICT_DISABLED;  // Early writers left out boxes that viewers do without.
    decoder_->imageDimensionLimit = 0;             // The caller has its own.
    check(lib_.avifDecoderSetIOMemory(decoder_.get(), file.data(), file.size()));
    check(lib_.avifDecoderParse(decoder_.get()));

    const avifImage& image = *decoder_->image;
    coded_ = {static_cast<int>(image.height), static_cast<int>(image.width)};
    shown_ = {0, 0, coded_};
    avifCropRect crop{};
    avifDiagnostics ignored{};
    if ((image.transformFlags & AVIF_TRANSFORM_CLAP) != 0 &&
        lib_.avifCropRectConvertCleanApertureBox(&crop, &image.clap, image.width, image.height,
                                                 AVIF_PIXEL_FORMAT_YUV444, &ignored) == AVIF_TRUE) {
      shown_ = {static_cast<int>(crop.y),
                static_cast<int>(crop.x),
                {static_cast<int>(crop.height), static_cast<int>(crop.width)}};
    }
    require_modest_crop(coded_.pixels(), shown_.size.pixels());
    return {shown_.size.height, shown_.size.width, avif_orientation(image),
            grey_or_rgb(image.yuvFormat == AVIF_PIXEL_FORMAT_YUV400)};
  }

  Pixels decode(const Request& request) override {
    // The frame has a header of its own, which might claim more.
    decoder_->imageSizeLimit = std::min<int64_t>(decoder_->imageSizeLimit, most_coded_pixels(coded_.pixels()));
    check(lib_.avifDecoderNextImage(decoder_.get()));
    const avifImage& image = *decoder_->image;
    if (coded_ != ImageSize{static_cast<int>(image.height), static_cast<int>(image.width)}) {
      check(AVIF_RESULT_ISPE_SIZE_MISMATCH);
    }
    const bool alpha = image.alphaPlane != nullptr;
    avifRGBImage rgb{};
    lib_.avifRGBImageSetDefaults(&rgb, &image);
    rgb.depth = 8;
    rgb.format = alpha ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
    rgb.rowBytes = (alpha ? 4 : 3) * image.width;
    rgb.pixels = request.buffer.reserve(size_t{rgb.rowBytes} * image.height);
    check(lib_.avifImageYUVToRGB(&image, &rgb));
    if (alpha) flatten_alpha(rgb.pixels, coded_.pixels());
    return Pixels{rgb.pixels, coded_}.crop(shown_).crop(request.region);
  }

 private:
  void check(avifResult result) const {
    if (result == AVIF_RESULT_OK) return;
    if (result == AVIF_RESULT_TRUNCATED_DATA) throw BadImage(truncated);
    const char* reason = decoder_->diag.error[0] != '\0' ? decoder_->diag.error : lib_.avifResultToString(result);
    const bool unsupported = result == AVIF_RESULT_NOT_IMPLEMENTED || result == AVIF_RESULT_NO_CODEC_AVAILABLE ||
                             result == AVIF_RESULT_REFORMAT_FAILED || result == AVIF_RESULT_UNSUPPORTED_DEPTH;
    throw BadImage(fmt::format(
        "{} ({})", unsupported ? "this kind of AVIF is not supported" : "the AVIF data is damaged", reason));
  }

  const Libavif& lib_ = libavif();
  std::unique_ptr<avifDecoder, void (*)(avifDecoder*)> decoder_{nullptr, lib_.avifDecoderDestroy};
  ImageSize coded_;
  Box shown_;
};

}  // namespace

std::unique_ptr<Codec> make_avif_codec() { return std::make_unique<AvifCodec>(); }

}  // namespace tacit::formats
