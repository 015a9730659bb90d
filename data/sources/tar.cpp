// Finds the members of an uncompressed tar file (ustar, GNU or pax) by reading their headers alone.
#include <fmt/core.h>

#include <array>
#include <charconv>
#include <numeric>
#include <optional>
#include <unordered_map>

#include "data/codecs/formats.h"
#include "data/sources/archives.h"
#include "engine/error.h"
#include "io/input_file.h"
#include "io/text.h"
#include "kernels/dtype.h"

namespace tacit::sources {
namespace {

using formats::as_text;
using formats::Bytes;

std::string_view until_null(std::string_view text) { return text.substr(0, text.find('\0')); }

// -1 if the text is no number.
int64_t parse_number(std::string_view text, int base) {
  text = trim(until_null(text));
  int64_t value = -1;
  std::from_chars(text.data(), text.data() + text.size(), value, base);
  return value;
}

struct TarHeader {
  std::string name, link;
  char type = 0;
  int64_t offset = 0, bytes = -1;
};

class TarReader {
 public:
  // Of the archive that lies between these two offsets of the file.
  TarReader(const std::string& path, const InputFile& file, int64_t begin, int64_t end)
      : path_(path), file_(file), end_(end), position_(begin) {}

  bool holds_tar(const TarHeader& member) const {
    std::array<uint8_t, tar_block> block{};
    return member.bytes >= std::ssize(block) && is_tar(file_.read(member.offset, block));
  }
  TarReader inside(const TarHeader& member) const {
    return {path_, file_, member.offset, member.offset + member.bytes};
  }

  // The next file, folder or link, with any long name applied to it.
  std::optional<TarHeader> next() {
    for (TarHeader member;;) {
      std::array<uint8_t, tar_block> block{};
      const Bytes bytes = position_ < end_ ? file_.read(position_, block) : Bytes();
      const bool ends = std::ranges::all_of(bytes, [](uint8_t byte) { return byte == 0; });
      if (ends && position_ <= end_) return std::nullopt;
      if (!is_tar(bytes)) fail();
      const std::string_view header = as_text(bytes);
      const char type = header[156];
      const bool describes_next = type == 'L' || type == 'K' || type == 'x' || type == 'g';
      const int64_t size = describes_next || member.bytes < 0 ? stated_size(bytes) : member.bytes;
      const int64_t offset = position_ + int64_t{tar_block};
      if (size < 0 || size > end_ - offset) fail();
      position_ = offset + round_up(size, tar_block);

      if (type == 'L') member.name = until_null(text(offset, size));
      if (type == 'K') member.link = until_null(text(offset, size));
      if (type == 'x') apply_pax(text(offset, size), member);
      if (describes_next) continue;
      if (member.name.empty()) {
        const std::string_view prefix = header[262] == '\0' ? until_null(header.substr(345, 155)) : "";
        member.name = fmt::format("{}{}{}", prefix, prefix.empty() ? "" : "/", until_null(header.substr(0, 100)));
      }
      if (member.link.empty()) member.link = until_null(header.substr(157, 100));
      return TarHeader{std::move(member.name), std::move(member.link), type, offset, size};
    }
  }

 private:
  // No name is longer than the limit here.
  std::string text(int64_t offset, int64_t bytes) const {
    std::vector<uint8_t> buffer(std::min<int64_t>(bytes, 1 << 16));
    return std::string(as_text(file_.read(offset, buffer)));
  }

  static int64_t stated_size(Bytes header) {
    if (header[124] != 0x80) return parse_number(as_text(header.subspan(124, 12)), 8);
    const formats::ByteReader field{header, true};  // GNU's binary form, from 8 GiB up.
    return static_cast<int64_t>(uint64_t{field(128, 4)} << 32 | field(132, 4));
  }

  // Records of the form "<length> <key>=<value>\n".
  void apply_pax(std::string_view records, TarHeader& member) const {
    while (!records.empty()) {
      const size_t space = records.find(' '), equals = records.find('=');
      const auto length = static_cast<size_t>(parse_number(records.substr(0, space), 10));
      if (length > records.size() || equals < space || equals >= length - 1 || length == 0) return;
      const std::string_view key = records.substr(space + 1, equals - space - 1);
      const std::string_view value = records.substr(equals + 1, length - equals - 2);
      if (key == "path") member.name = value;
      if (key == "linkpath") member.link = value;
      if (key == "size") member.bytes = parse_number(value, 10);
      records.remove_prefix(length);
    }
  }

  [[noreturn]] void fail() const {
    throw InputError(fmt::format("{} is truncated or damaged near byte {}. Copy it again, or remove it.", path_,
                                 std::min(position_, end_)));
  }

  const std::string& path_;
  const InputFile& file_;
  int64_t end_, position_;
};

void add_tar_members(TarReader reader, const std::string& folder, std::vector<Member>& members) {
  std::unordered_map<std::string, std::pair<int64_t, int64_t>> extents;  // For hard links, to earlier members.
  while (std::optional<TarHeader> header = reader.next()) {
    const bool hard_link = header->type == '1' && extents.contains(header->link);
    const bool regular = header->type == '0' || header->type == '\0' || header->type == '7';
    if (regular) extents[header->name] = {header->offset, header->bytes};
    if (header->type == '5') continue;
    if (regular && folder.empty() && header->name.ends_with(".tar") && reader.holds_tar(*header)) {
      add_tar_members(reader.inside(*header), fmt::format("{}/", without_extension(header->name)), members);
      continue;
    }
    const auto [offset, bytes] = hard_link ? extents[header->link] : std::pair(header->offset, header->bytes);
    members.push_back({folder + header->name, offset, bytes, !regular && !hard_link});
  }
}

}  // namespace

bool is_tar(Bytes start) {
  if (start.size() < tar_block) return false;
  // The checksum counts its own eight bytes as spaces.
  const auto sum = [&](size_t begin, size_t end) { return std::accumulate(&start[begin], &start[end - 1] + 1, 0); };
  return parse_number(as_text(start.subspan(148, 8)), 8) == sum(0, 148) + 8 * ' ' + sum(156, tar_block);
}

std::vector<Member> tar_members(const Shard& shard, const InputFile& file) {
  std::vector<Member> members;
  add_tar_members({shard.path, file, 0, file.size()}, "", members);
  return members;
}

}  // namespace tacit::sources
