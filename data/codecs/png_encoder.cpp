#include "data/codecs/png_encoder.h"

#include <png.h>
#include <zlib.h>

#include <fstream>

namespace tacit {

namespace {

constexpr size_t png_header_bytes = 33;  // The signature and the IHDR chunk.
constexpr std::string_view software_key{"tEXtSoftware\0", 13};

// libpng's simplified interface writes no text.
std::string software_chunk(std::string_view software) {
  const auto big_endian = [](size_t number) {
    std::string bytes(4, '\0');
    png_save_uint_32(reinterpret_cast<png_bytep>(bytes.data()), static_cast<png_uint_32>(number));
    return bytes;
  };
  const std::string body = std::string(software_key).append(software);
  return big_endian(body.size() - 4) + body +
         big_endian(crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size()));
}

}  // namespace

std::string software_of_png(const std::filesystem::path& path) {
  std::string start(256, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  const std::string_view chunk = std::string_view(start).substr(png_header_bytes);
  if (!chunk.substr(4).starts_with(software_key)) return "";
  const size_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(chunk.data()));
  return std::string(chunk.substr(4 + software_key.size(), length + 4 - software_key.size()));
}

std::string encode_png(const Pixels& pixels, std::string_view software) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(pixels.size.width),
                  .height = static_cast<png_uint_32>(pixels.size.height),
                  .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  const auto stride = static_cast<png_int_32>(pixels.row_bytes);
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels.data, stride, nullptr) == 0) {
    throw std::runtime_error(std::string("cannot encode a PNG: ") + image.message);
  }
  bytes.resize(size);
  return software.empty() ? bytes : bytes.insert(png_header_bytes, software_chunk(software));
}

}  // namespace tacit
