// Still WebP, lossy or lossless, through libwebp.
#include <webp/decode.h>

#include "data/codecs/exif.h"

namespace tacit::formats {
namespace {

int orientation_of(Bytes file) {
  const ByteReader field{file};
  for (uint64_t at = 12; at + 8 <= file.size();) {
    const uint64_t size = field(at + 4, 4);
    if (as_text(file.subspan(at, 4)) == "EXIF") {
      return exif_orientation(file.subspan(at + 8, std::min(size, file.size() - at - 8)));
    }
    at += 8 + size + size % 2;
  }
  return 1;
}

class WebpCodec final : public Codec {
 public:
  Header open(Bytes file) override {
    file_ = file;
    if (WebPGetFeatures(file.data(), file.size(), &features_) != VP8_STATUS_OK) fail();
    if (features_.has_animation != 0) throw BadImage("animated WebP is not supported; save one frame of it");
    return {features_.height, features_.width, orientation_of(file)};
  }

  Pixels decode(const Request& request) override {
    const ImageSize size{features_.height, features_.width};
    const bool alpha = features_.has_alpha != 0;
    const int channels = alpha ? 4 : 3;
    const size_t bytes = channels * size.pixels();
    uint8_t* pixels = request.buffer.reserve(bytes);
    const auto decode_into = alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
    if (decode_into(file_.data(), file_.size(), pixels, bytes, channels * size.width) == nullptr) fail();
    if (alpha) flatten_alpha(pixels, size.pixels());
    return Pixels{pixels, size}.crop(request.region);
  }

 private:
  [[noreturn]] void fail() const {
    const uint64_t claimed_bytes = uint64_t{8} + ByteReader{file_}(4, 4);
    throw BadImage(file_.size() < claimed_bytes ? truncated : "the WebP data is damaged");
  }

  Bytes file_;
  WebPBitstreamFeatures features_{};
};

}  // namespace

std::unique_ptr<Codec> make_webp_codec() { return std::make_unique<WebpCodec>(); }

}  // namespace tacit::formats
