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

constexpr Format tiff{"TIFF", make_tiff_codec}, pnm{"PNM", make_pnm_codec}, heif{"HEIF", make_heif_codec},
    avif{"AVIF", make_avif_codec}, camera_raw{"raw"};

constexpr std::array signatures{
    Signature{"\xff\xd8\xff", {"JPEG", make_jpeg_codec}},
    Signature{"\x89PNG\r\n\x1a\n", {"PNG", make_png_codec}},
    Signature{"RIFF????WEBP", {"WebP", make_webp_codec}},
    Signature{"BM?????????????\0\0\0"sv, {"BMP", make_bmp_codec}},  // The second header's size fits one byte.
    Signature{"II*\0\x10\0\0\0CR\x02"sv,
              camera_raw},  // Canon's CR2. Other raw files that start as TIFF need a closer look.
    Signature{"II*\0????IIII?waR"sv, camera_raw},     // Phase One's IIQ
    Signature{"II\x1a\0\0\0HEAPCCDR"sv, camera_raw},  // Canon's CRW
    Signature{"????ftypcrx ", camera_raw},            // Canon's CR3
    Signature{"IIRO?\0\0\0"sv, camera_raw},           // Olympus's ORF
    Signature{"IIRS?\0\0\0"sv, camera_raw},
    Signature{"MMOR\0\0\0"sv, camera_raw},
    Signature{"IIU\0"sv, camera_raw},          // Panasonic's RW2
    Signature{"FUJIFILMCCD-RAW", camera_raw},  // RAF
    Signature{"\0MRM"sv, camera_raw},          // Minolta's MRW
    Signature{"FOVb", camera_raw},             // Sigma's X3F
    Signature{"II*\0"sv, tiff},
    Signature{"MM\0*"sv, tiff},
    Signature{"II+\0"sv, tiff},
    Signature{"MM\0+"sv, tiff},
    Signature{"GIF8?a", {"GIF", make_gif_codec}},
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
  if (start.size() < 4 || start[0] != 'P' || std::isspace(start[2]) == 0) return false;
  if ("123456fF"sv.find(static_cast<char>(start[1])) == std::string_view::npos) return false;
  return start[3] == '#' || std::isdigit(start[3]) != 0 || std::isspace(start[3]) != 0;
}

// The first box lists the standards that the file keeps. Some, such as mif1, leave the codec to those after them.
const Format* recognize_by_brands(Bytes start) {
  if (start.size() < 12 || !matches(as_text(start), "????ftyp")) return nullptr;
  const std::string_view box = as_text(start).substr(0, std::clamp(ByteReader{start, true}(0, 4), 12U, 256U));
  const Format* format = nullptr;
  for (size_t at = 8; at + 4 <= box.size(); at += 4) {
    const std::string_view brand = box.substr(at, 4);
    if (brand == "avif" || brand == "avis") return &avif;
    if (brand.starts_with("hei") || brand == "hevc" || brand == "hevx") return &heif;
    if (brand.starts_with("mif") || brand == "msf1") format = &heif;
  }
  return format;
}

}  // namespace

const Format* recognize(Bytes start) {
  for (const Signature& signature : signatures) {
    if (matches(as_text(start), signature.pattern)) return &signature.format;
  }
  return is_pnm(start) ? &pnm : recognize_by_brands(start);
}

const Format& require_supported(Bytes start) {
  if (start.empty()) throw BadImage("the file is empty");
  const Format* format = recognize(start);
  if (format == nullptr) {
    const std::string_view text = as_text(start);
    if (text.starts_with("version https://git-lfs")) throw BadImage("it is a Git LFS pointer; run `git lfs pull`");
    if (text.starts_with('<')) throw BadImage("it is a web page or XML, not an image");
    throw BadImage("it is not an image (JPEG, PNG, WebP, TIFF, HEIC, AVIF, GIF, BMP or PNM)");
  }
  if (format->name == camera_raw.name) refuse_camera_raw();
  if (format->make_codec == nullptr) {
    throw BadImage(fmt::format("{} is not supported; convert it to JPEG or PNG", format->name));
  }
  return *format;
}

void refuse_camera_raw() {
  throw BadImage("it is a camera's raw file, which is not supported; develop it to JPEG or TIFF");
}

void flatten_alpha(uint8_t* pixels, int64_t count, bool premultiplied) {
  for (int64_t i = 0; i < count; ++i) {
    const int alpha = pixels[4 * i + 3];
    for (int c = 0; c < 3; ++c) pixels[3 * i + c] = on_white(pixels[4 * i + c], alpha, premultiplied);
  }
}

}  // namespace tacit::formats
