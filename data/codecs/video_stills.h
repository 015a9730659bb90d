// What HEIC and AVIF share. Each is a video codec's frame in ISO's boxes, and each has a library that is too heavy to
// load until a file needs it.
#pragma once

#include "data/codecs/formats.h"

namespace tacit::formats {

// It stays loaded for good. Throws BadImage, naming the packages.
class CodecLibrary {
 public:
  CodecLibrary(std::string_view format, const std::string& file, std::string_view debian, std::string_view conda);

  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

 private:
  void* address_of(const char* name) const;

  std::string file_;
  void* handle_;
};

// Declares a member that points to the function of that name in the member `library`.
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name.
#define TACIT_CODEC_FUNCTION(name) decltype(&::name) name = library.find<decltype(::name)>(#name)

// Refuses a file that ends inside one of the boxes that hold its image.
void require_whole_boxes(Bytes file);

// How many pixels may be coded for an image that is cropped to `shown`, which alone is held to --max-megapixels.
constexpr int64_t most_coded_pixels(int64_t shown) { return 2 * shown + (1 << 24); }
void require_modest_crop(int64_t coded, int64_t shown);

}  // namespace tacit::formats
