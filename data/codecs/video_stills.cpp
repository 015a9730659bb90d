#include "data/codecs/video_stills.h"

#include <dlfcn.h>
#include <fmt/core.h>

namespace tacit::formats {

CodecLibrary::CodecLibrary(std::string_view format, const std::string& file, std::string_view debian,
                           std::string_view conda)
    : file_(file), handle_(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ != nullptr) return;
  throw BadImage(fmt::format("{} needs {}, which cannot be loaded; install {} with apt, or {} with conda", format, file,
                             debian, conda));
}

void* CodecLibrary::address_of(const char* name) const {
  if (void* address = dlsym(handle_, name)) return address;
  throw BadImage(fmt::format("the installed {} is too old (it lacks {})", file_, name));
}

void require_whole_boxes(Bytes file) {
  const ByteReader field{file, true};
  for (uint64_t at = 0; at + 8 <= file.size();) {
    uint64_t size = field(at, 4);
    if (size == 1 && at + 16 <= file.size()) size = uint64_t{field(at + 8, 4)} << 32 | field(at + 12, 4);
    if (size < 8) return;  // 0 is all the rest.
    if (size > file.size() - at) {
      const std::string_view type = as_text(file.subspan(at + 4, 4));
      if (type == "ftyp" || type == "meta" || type == "moov" || type == "mdat") throw BadImage(truncated);
      return;  // Phones append other things.
    }
    at += size;
  }
}

void require_modest_crop(int64_t coded, int64_t shown) {
  if (shown > 0 && coded / 2 > shown && coded > most_coded_pixels(shown)) {
    throw BadImage(fmt::format("its header claims {} pixels, of which it shows only {}", coded, shown));
  }
}

}  // namespace tacit::formats
