#include "data/codecs/formats.h"

#include <fmt/core.h>

#include <array>
#include <cctype>

namespace tacit::formats {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view pattern;  // '?' stands for any byte.
  Format format;
};

constexpr Format tiff{"TIFF", make_tiff_codec}, pnm{"PNM", make_pnm_codec};

constexpr std::array signatures{
    Signature{"\xff\xd8\xff", {"JPEG", make_jpeg_codec}},
    Signature{"\x89PNG\r\n\x1a\n", {"PNG", make_png_codec}},
    Signature{"RIFF????WEBP", {"WebP", make_webp_codec}},
    Signature{"BM?????????????\0\0\0"sv, {"BMP", make_bmp_codec}},  // The second header's size fits one byte.
    Signature{"II*\0"sv, tiff},
    Signature{"MM\0*"sv, tiff},
    Signature{"II+\0"sv, tiff},
    Signature{"MM\0+"sv, tiff},
    Signature{"GIF8?a", {"GIF"}},
    Signature{"????ftyphei", {"HEIC"}},
    Signature{"????ftypmif1", {"HEIF"}},
    Signature{"????ftypavi", {"AVIF"}},
    Signature{"\xff\x0a", {"JPEG XL"}},
    Signature{"????JXL ", {"JPEG XL"}},
    Signature{"????jP  ", {"JPEG 2000"}},
    Signature{"\xff\x4f\xff\x51", {"JPEG 2000"}},
};

bool matches(std::string_view text, std::string_view pattern) {
  return text.size() >= pattern.size() &&
         std::equal(pattern.begin(), pattern.end(), text.begin(), [](char p, char c) { return p == '?' || p == c; });
}

bool is_pnm(Bytes start) {
  if (start.size() < 4 || start[0] != 'P' || start[1] < '1' || start[1] > '6' || std::isspace(start[2]) == 0) {
    return false;
  }
  return start[3] == '#' || std::isdigit(start[3]) != 0 || std::isspace(start[3]) != 0;
}

}  // namespace

const Format* recognize(Bytes start) {
  for (const Signature& signature : signatures) {
    if (matches(as_text(start), signature.pattern)) return &signature.format;
  }
  return is_pnm(start) ? &pnm : nullptr;
}

const Format& require_supported(Bytes start) {
  if (start.empty()) throw BadImage("the file is empty");
  const Format* format = recognize(start);
  if (format == nullptr) {
    const std::string_view text = as_text(start);
    if (text.starts_with("version https://git-lfs")) throw BadImage("it is a Git LFS pointer; run `git lfs pull`");
    if (text.starts_with('<')) throw BadImage("it is a web page or XML, not an image");
    throw BadImage("it is not an image (JPEG, PNG, WebP, TIFF, BMP or PNM)");
  }
  if (format->make_codec == nullptr) {
    throw BadImage(fmt::format("{} is not supported; convert it to JPEG or PNG", format->name));
  }
  return *format;
}

int exif_orientation(Bytes exif) {
  constexpr uint32_t orientation_tag = 0x112, long_type = 4;
  if (as_text(exif).starts_with("Exif\0\0"sv)) exif = exif.subspan(6);
  const ByteReader field{exif, as_text(exif).starts_with("MM")};
  if (exif.size() < 8) return 1;
  const uint64_t directory = field(4, 4);
  if (directory + 2 > exif.size()) return 1;
  const uint64_t end = std::min<uint64_t>(directory + 2 + 12 * field(directory, 2), exif.size());
  for (uint64_t entry = directory + 2; entry + 12 <= end; entry += 12) {
    if (field(entry, 2) != orientation_tag) continue;
    const uint32_t value = field(entry + 8, field(entry + 2, 2) == long_type ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

void flatten_alpha(uint8_t* pixels, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const int alpha = pixels[4 * i + 3];
    for (int c = 0; c < 3; ++c) pixels[3 * i + c] = on_white(pixels[4 * i + c], alpha);
  }
}

}  // namespace tacit::formats
