#include "data/codecs/exif.h"

#include <array>
#include <optional>

namespace tacit::formats {
namespace {

// What is cut off or damaged counts as missing.
class TagDirectory {
 public:
  TagDirectory(Bytes tiff, uint64_t start) : field_{tiff, as_text(tiff).starts_with("MM")}, start_(start) {}

  static TagDirectory first(Bytes tiff) { return {tiff, TagDirectory(tiff, 0).read(4, 4).value_or(0)}; }
  TagDirectory next() const { return {field_.bytes, read(end(), 4).value_or(0)}; }
  bool exists() const { return start_ > 0 && start_ < field_.bytes.size(); }

  // One of a tag's integers.
  std::optional<uint32_t> value(uint32_t tag, uint32_t index = 0) const {
    constexpr uint32_t byte_type = 1, long_type = 4, directory_type = 13;
    if (!exists()) return {};
    const uint64_t last = std::min<uint64_t>(end(), field_.bytes.size());
    for (uint64_t entry = start_ + 2; entry + 12 <= last; entry += 12) {
      if (field_(entry, 2) != tag) continue;
      const uint32_t type = field_(entry + 2, 2);
      const int size = type == byte_type ? 1 : type == long_type || type == directory_type ? 4 : 2;
      const uint64_t count = field_(entry + 4, 4);
      if (index >= count) return {};
      return read((count * size <= 4 ? entry + 8 : field_(entry + 8, 4)) + uint64_t{index} * size, size);
    }
    return {};
  }

 private:
  std::optional<uint32_t> read(uint64_t at, int size) const {
    return at + size <= field_.bytes.size() ? std::optional(field_(at, size)) : std::nullopt;
  }
  uint64_t end() const { return start_ + 2 + uint64_t{12} * read(start_, 2).value_or(0); }

  ByteReader field_;
  uint64_t start_;
};

bool holds_sensor_data(const TagDirectory& directory) {
  constexpr uint32_t compression = 259, photometric = 262, dng_version = 50706;
  // Those of Kodak, Sony, Epson, Samsung, Nikon and Pentax.
  constexpr std::array<uint32_t, 8> makers{262, 65000, 32767, 32769, 32770, 32772, 34713, 65535};
  return directory.value(dng_version) || is_sensor_photometric(directory.value(photometric).value_or(0)) ||
         std::ranges::count(makers, directory.value(compression).value_or(0)) > 0;
}

}  // namespace

int exif_orientation(Bytes exif) {
  constexpr uint32_t orientation = 274;
  if (as_text(exif).starts_with(std::string_view("Exif\0\0", 6))) exif = exif.subspan(6);
  const uint32_t value = TagDirectory::first(exif).value(orientation).value_or(1);
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

bool is_tiff_of_camera(Bytes file) {
  constexpr uint32_t sub_directories = 330, most = 6;  // No camera puts its sensor's data further in.
  if (file[2] == '+' || file[3] == '+') return false;  // BigTIFF's directories differ.
  TagDirectory directory = TagDirectory::first(file);
  for (uint32_t i = 0; i < most && directory.exists(); ++i, directory = directory.next()) {
    if (holds_sensor_data(directory)) return true;
    for (uint32_t child = 0; child < most; ++child) {
      if (holds_sensor_data({file, directory.value(sub_directories, child).value_or(0)})) return true;
    }
  }
  return false;
}

}  // namespace tacit::formats
