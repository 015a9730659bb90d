// The directory at the end of a zip archive, as PKWARE's APPNOTE.TXT lays it out.
//
// minizip is of no use for this. Debian's cannot open an entry that has zip64 fields, as those past 4 GiB have, and
// none tells where an entry lies, which threads need if they are to read at once.
#include <wx/strconv.h>
#include <wx/string.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "io/stored_array.h"
#include "io/zip.h"

namespace tacit {
namespace {

constexpr int64_t four_gib = int64_t{1} << 32;

class ZipDirectory {
 public:
  ZipDirectory(const std::string& path, const InputFile& file) : path_(path), file_(file) {}

  std::vector<ZipEntry> read() const {
    const auto [start, bytes, stated_start] = locate();
    const std::string directory = bytes_at(start, bytes);
    // Something may have been put before the archive. Or it passes 4 GiB without zip64, as macOS writes it, and its
    // offsets wrap around.
    const bool wraps = start != stated_start && (start - stated_start) % four_gib == 0;
    int64_t shift = wraps ? 0 : start - stated_start, room = start;

    std::vector<ZipEntry> entries;
    for (std::string_view rest = directory; !rest.empty();) {
      ZipEntry entry = take_entry(rest);
      ZipExtent& extent = entry.extent;
      if (extent.header_offset > start) malformed();
      if (wraps && !entries.empty() && extent.header_offset + shift < entries.back().extent.header_offset) {
        shift += four_gib;
      }
      extent.header_offset += shift;
      if (extent.packed_size > room) refuse_damaged(path_, "its entries overlap, or claim more bytes than it holds");
      room -= extent.packed_size;
      entries.push_back(std::move(entry));
    }
    return entries;
  }

 private:
  struct Place {
    int64_t start, bytes, stated_start;
  };

  // The counts of entries are not used, as they too may have wrapped around.
  Place locate() const {
    constexpr int64_t record = 22, longest_comment = 65535, locator = 20, record64 = 56;
    const int64_t tail_start = std::max<int64_t>(file_.size() - record64 - locator - record - longest_comment, 0);
    const std::string whole_tail = bytes_at(tail_start, file_.size() - tail_start);
    const std::string_view tail = whole_tail;
    const size_t at = tail.size() < record ? std::string_view::npos : tail.rfind("PK\5\6", tail.size() - record);
    if (at == std::string_view::npos) refuse_damaged(path_, "it is cut short, as its zip directory is missing");

    const bool zip64 = at >= record64 + locator && tail.substr(at - locator).starts_with("PK\6\7");
    const size_t first = zip64 ? at - locator - record64 : at;
    const std::string_view end = tail.substr(first);
    if (zip64 && !end.starts_with("PK\6\6")) malformed();
    if ((zip64 ? number(end, 16, 4) : number(end, 4, 2)) != 0) {
      refuse_damaged(path_, "it is only one part of a split archive, which `zip -s 0` would join");
    }
    const int64_t bytes = zip64 ? number(end, 40, 8) : number(end, 12, 4);
    const int64_t stated_start = zip64 ? number(end, 48, 8) : number(end, 16, 4);
    const int64_t start = tail_start + static_cast<int64_t>(first) - bytes;
    if (start < stated_start || (bytes > 0 && bytes_at(start, 4) != "PK\1\2")) malformed();
    return {start, bytes, stated_start};
  }

  ZipEntry take_entry(std::string_view& rest) const {
    constexpr int64_t fixed = 46, zip64_tag = 1, unicode_path_tag = 0x7075, file_type = 0170000, link_type = 0120000;
    const int64_t name_bytes = number(rest, 28, 2), extra_bytes = number(rest, 30, 2);
    const int64_t length = fixed + name_bytes + extra_bytes + number(rest, 32, 2);
    if (!rest.starts_with("PK\1\2") || length > std::ssize(rest)) malformed();
    ZipExtent extent{.header_offset = number(rest, 42, 4),
                     .packed_size = number(rest, 20, 4),
                     .size = number(rest, 24, 4),
                     .checksum = static_cast<uint32_t>(number(rest, 16, 4)),
                     .method = static_cast<uint16_t>(number(rest, 10, 2)),
                     .encrypted = (number(rest, 8, 2) & 1) != 0};
    const bool is_link = (number(rest, 40, 2) & file_type) == link_type;

    std::string_view name = rest.substr(fixed, name_bytes), unicode_path;
    for (std::string_view extra = rest.substr(fixed + name_bytes, extra_bytes); extra.size() >= 4;) {
      const int64_t tag = number(extra, 0, 2);
      std::string_view field = extra.substr(4, number(extra, 2, 2));
      extra.remove_prefix(4 + field.size());
      for (int64_t* value : {&extent.size, &extent.packed_size, &extent.header_offset}) {
        if (tag != zip64_tag || *value != four_gib - 1) continue;
        *value = number(field, 0, 8);
        field.remove_prefix(8);
      }
      if (tag == unicode_path_tag) unicode_path = field;
    }
    // It holds the checksum of the name that it stands for, in case a tool that knows nothing of it changes that.
    if (unicode_path.size() > 5 &&
        std::cmp_equal(number(unicode_path, 1, 4),
                       crc32_z(0, reinterpret_cast<const Bytef*>(name.data()), name.size()))) {
      name = unicode_path.substr(5);
    }
    rest.remove_prefix(length);
    return {plain_name(name), extent, is_link};
  }

  // Many tools write UTF-8 without saying so. Any other name is in the format's own code page.
  static std::string plain_name(std::string_view stored) {
    std::string name(stored);
    if (wxConvUTF8.ToWChar(nullptr, 0, name.data(), name.size()) == wxCONV_FAILED) {
      name = wxString(name.data(), wxCSConv(wxFONTENCODING_CP437), name.size()).utf8_string();
    }
    if (name.find('/') == std::string::npos) std::ranges::replace(name, '\\', '/');  // As Windows PowerShell writes.
    return name;
  }

  // Little-endian, as the machine is.
  int64_t number(std::string_view bytes, size_t offset, size_t size) const {
    int64_t value = 0;
    if (offset + size > bytes.size()) malformed();
    std::memcpy(&value, &bytes[offset], size);
    if (value < 0) malformed();
    return value;
  }

  std::string bytes_at(int64_t offset, int64_t count) const {
    std::string bytes(count, '\0');
    bytes.resize(file_.read(offset, {reinterpret_cast<uint8_t*>(bytes.data()), bytes.size()}).size());
    return bytes;
  }

  [[noreturn]] void malformed() const { refuse_damaged(path_, "its zip directory is malformed"); }

  const std::string& path_;
  const InputFile& file_;
};

}  // namespace

std::vector<ZipEntry> read_zip_directory(const std::string& path, const InputFile& file) {
  return ZipDirectory(path, file).read();
}

}  // namespace tacit
