#include "data/codecs/jpeg_encoder.h"

#include <csetjmp>
#include <cstdio>

// It needs <cstdio> first.
#include <jpeglib.h>

namespace tacit {
namespace {

// libjpeg reports an error by a jump, so all that must outlive one lies here.
struct Compression {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  std::jmp_buf escape{};
  unsigned char* bytes = nullptr;
  unsigned long size = 0;

  bool run(const Pixels& pixels, int quality) {
    jpeg.err = jpeg_std_error(&errors);
    jpeg.client_data = this;
    errors.error_exit = [](j_common_ptr info) {
      std::longjmp(static_cast<Compression*>(info->client_data)->escape, 1);
    };
    if (setjmp(escape) != 0) return false;
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &bytes, &size);
    jpeg.image_height = pixels.size.height;
    jpeg.image_width = pixels.size.width;
    jpeg.input_components = 3;
    jpeg.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, quality, TRUE);
    jpeg.optimize_coding = TRUE;  // The standard tables would be a third of a thumbnail.
    jpeg_start_compress(&jpeg, TRUE);
    while (jpeg.next_scanline < jpeg.image_height) {
      auto* row = const_cast<uint8_t*>(pixels.at(jpeg.next_scanline, 0));
      jpeg_write_scanlines(&jpeg, &row, 1);
    }
    jpeg_finish_compress(&jpeg);
    return true;
  }
};

}  // namespace

std::string encode_jpeg(const Pixels& pixels, int quality) {
  // More than any image needs, so libjpeg never replaces the buffer with one of its own.
  std::string file(4096 + 4 * ImageSize{pixels.size.height + 16, pixels.size.width + 16}.rgb_bytes(), '\0');
  Compression compression{.bytes = reinterpret_cast<unsigned char*>(file.data()), .size = file.size()};
  const bool done = compression.run(pixels, quality);
  jpeg_destroy_compress(&compression.jpeg);
  if (!done) throw BadImage("it cannot be written as JPEG");
  file.resize(compression.size);
  return file;
}

}  // namespace tacit
