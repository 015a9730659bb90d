// The primary image of a HEIC or other HEIF file, through libheif, which also assembles grids, crops and turns.
#include <fmt/core.h>
#include <libheif/heif.h>

#include "data/codecs/video_stills.h"
#include "io/text.h"

namespace tacit::formats {
namespace {

struct Libheif {
  CodecLibrary library{"HEIC", "libheif.so.1", "libheif1", "libheif"};
  TACIT_CODEC_FUNCTION(heif_init);
  TACIT_CODEC_FUNCTION(heif_context_alloc);
  TACIT_CODEC_FUNCTION(heif_context_free);
  TACIT_CODEC_FUNCTION(heif_context_set_max_decoding_threads);
  TACIT_CODEC_FUNCTION(heif_context_read_from_memory_without_copy);
  TACIT_CODEC_FUNCTION(heif_context_get_primary_image_handle);
  TACIT_CODEC_FUNCTION(heif_image_handle_release);
  TACIT_CODEC_FUNCTION(heif_image_handle_get_height);
  TACIT_CODEC_FUNCTION(heif_image_handle_get_width);
  TACIT_CODEC_FUNCTION(heif_image_handle_get_ispe_height);
  TACIT_CODEC_FUNCTION(heif_image_handle_get_ispe_width);
  TACIT_CODEC_FUNCTION(heif_image_handle_has_alpha_channel);
  TACIT_CODEC_FUNCTION(heif_image_handle_is_premultiplied_alpha);
  TACIT_CODEC_FUNCTION(heif_decoding_options_alloc);
  TACIT_CODEC_FUNCTION(heif_decoding_options_free);
  TACIT_CODEC_FUNCTION(heif_decode_image);
  TACIT_CODEC_FUNCTION(heif_image_release);
  TACIT_CODEC_FUNCTION(heif_image_get_height);
  TACIT_CODEC_FUNCTION(heif_image_get_width);
  TACIT_CODEC_FUNCTION(heif_image_get_plane_readonly);
  heif_error started = heif_init(nullptr);  // It loads the codecs' plug-ins.
};

const Libheif& libheif() {
  static const Libheif loaded;
  return loaded;
}

void check_heif(const heif_error& error) {
  if (error.code == heif_error_Ok) return;
  if (error.subcode == heif_suberror_End_of_data) throw BadImage(truncated);
  const std::string_view reason = sources::trim(error.message != nullptr ? error.message : "");
  if (error.subcode == heif_suberror_Unsupported_codec || error.code == heif_error_Plugin_loading_error) {
    throw BadImage(
        fmt::format("this libheif does not support its codec; HEIC needs libheif-plugin-libde265 ({})", reason));
  }
  if (error.code == heif_error_Unsupported_feature || error.code == heif_error_Unsupported_filetype) {
    throw BadImage(fmt::format("this kind of HEIF is not supported ({})", reason));
  }
  if (error.subcode == heif_suberror_Security_limit_exceeded) {
    throw BadImage(fmt::format("its header is over libheif's limits ({})", reason));
  }
  throw BadImage(fmt::format("the HEIF data is damaged ({})", reason));
}

class HeifCodec final : public Codec {
 public:
  // EXIF's orientation is not applied: in HEIF it only repeats the turn that libheif makes.
  Header open(Bytes file) override {
    require_whole_boxes(file);
    handle_.reset();
    context_.reset(lib_.heif_context_alloc());
    lib_.heif_context_set_max_decoding_threads(context_.get(), 0);
    check_heif(lib_.heif_context_read_from_memory_without_copy(context_.get(), file.data(), file.size(), nullptr));
    heif_image_handle* handle = nullptr;
    check_heif(lib_.heif_context_get_primary_image_handle(context_.get(), &handle));
    handle_.reset(handle);
    size_ = {lib_.heif_image_handle_get_height(handle), lib_.heif_image_handle_get_width(handle)};
    const ImageSize coded{lib_.heif_image_handle_get_ispe_height(handle),
                          lib_.heif_image_handle_get_ispe_width(handle)};
    require_modest_crop(coded.pixels(), size_.pixels());
    return {size_.height, size_.width};
  }

  Pixels decode(const Request& request) override {
    const bool alpha = lib_.heif_image_handle_has_alpha_channel(handle_.get()) != 0;
    const Owned<heif_decoding_options> options(lib_.heif_decoding_options_alloc(), lib_.heif_decoding_options_free);
    options->convert_hdr_to_8bit = 1;
    heif_image* image = nullptr;
    check_heif(lib_.heif_decode_image(handle_.get(), &image, heif_colorspace_RGB,
                                      alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB,
                                      options.get()));
    const Owned<const heif_image> owned(image, lib_.heif_image_release);

    int row_bytes = 0;
    const uint8_t* data = lib_.heif_image_get_plane_readonly(image, heif_channel_interleaved, &row_bytes);
    const ImageSize size{lib_.heif_image_get_height(image, heif_channel_interleaved),
                         lib_.heif_image_get_width(image, heif_channel_interleaved)};
    if (data == nullptr || size != size_) throw BadImage("the HEIF data is damaged (its size is not its header's)");
    const Pixels region = Pixels{data, size, alpha ? 4 : 3, row_bytes}.crop(request.region);
    uint8_t* pixels = request.buffer.reserve(region.bytes());
    region.copy_to(pixels);
    if (alpha) {
      flatten_alpha(pixels, region.size.pixels(), lib_.heif_image_handle_is_premultiplied_alpha(handle_.get()) != 0);
    }
    return {pixels, region.size};
  }

 private:
  template <class T>
  using Owned = std::unique_ptr<T, void (*)(T*)>;

  const Libheif& lib_ = libheif();
  Owned<heif_context> context_{nullptr, lib_.heif_context_free};
  Owned<const heif_image_handle> handle_{nullptr, lib_.heif_image_handle_release};
  ImageSize size_;
};

}  // namespace

std::unique_ptr<Codec> make_heif_codec() { return std::make_unique<HeifCodec>(); }

}  // namespace tacit::formats
