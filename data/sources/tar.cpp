// Finds the images in uncompressed tar shards (ustar, GNU or pax) by reading their headers alone.
// As in WebDataset, a member KEY.cls holds the class of its neighbour KEY.jpg.
#include <fmt/core.h>

#include <array>
#include <charconv>
#include <numeric>
#include <optional>
#include <system_error>
#include <unordered_map>

#include "data/codecs/formats.h"
#include "data/sources/listing.h"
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

struct Member {
  std::string name, link;
  char type = 0;
  int64_t offset = 0, bytes = -1;
};

class TarReader {
 public:
  explicit TarReader(const std::string& path) : path_(path), file_(path.c_str()), size_(file_.size()) {}

  // The next file, folder or link, with any long name applied to it.
  std::optional<Member> next() {
    for (Member member;;) {
      std::array<uint8_t, tar_block> block{};
      const Bytes bytes = file_.read(position_, block);
      const bool ends = std::ranges::all_of(bytes, [](uint8_t byte) { return byte == 0; });
      if (ends && position_ <= size_) return std::nullopt;
      if (!is_tar(bytes)) fail();
      const std::string_view header = as_text(bytes);
      const char type = header[156];
      const bool describes_next = type == 'L' || type == 'K' || type == 'x' || type == 'g';
      const int64_t size = describes_next || member.bytes < 0 ? stated_size(bytes) : member.bytes;
      const int64_t offset = position_ + int64_t{tar_block};
      if (size < 0 || size > size_ - offset) fail();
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
      return Member{std::move(member.name), std::move(member.link), type, offset, size};
    }
  }

  // No name, label or signature is longer than the limit here.
  std::string text(int64_t offset, int64_t bytes) const {
    std::vector<uint8_t> buffer(std::min<int64_t>(bytes, 1 << 16));
    return std::string(as_text(file_.read(offset, buffer)));
  }

 private:
  static int64_t stated_size(Bytes header) {
    if (header[124] != 0x80) return parse_number(as_text(header.subspan(124, 12)), 8);
    const formats::ByteReader field{header, true};  // GNU's binary form, from 8 GiB up.
    return static_cast<int64_t>(uint64_t{field(128, 4)} << 32 | field(132, 4));
  }

  // Records of the form "<length> <key>=<value>\n".
  void apply_pax(std::string_view records, Member& member) const {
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
                                 std::min(position_, size_)));
  }

  std::string path_;
  InputFile file_;
  int64_t size_, position_ = 0;
};

std::string_view without_leading_dots(std::string_view name) {
  while (name.starts_with("./") || name.starts_with("../") || name.starts_with('/')) {
    name.remove_prefix(name.find('/') + 1);
  }
  return name;
}

bool has_stray_component(std::string_view name) {
  for (; !top_folder(name).empty(); name.remove_prefix(top_folder(name).size() + 1)) {
    if (is_stray(top_folder(name))) return true;
  }
  return is_stray(name);
}

// The folders that a shard's members are taken to lie in: its own, then any split that its name has,
// as in imagenet-train-0001.tar.
std::string implied_folder(std::string_view relative_path) {
  std::string_view name = file_name(relative_path);
  std::string folder(relative_path.substr(0, relative_path.size() - name.size()));
  while (!name.empty()) {
    const std::string_view word = name.substr(0, name.find_first_of("-_. 0123456789"));
    if (split_rank(word) >= 0) return fmt::format("{}{}/", folder, word);
    name.remove_prefix(std::min(word.size() + 1, name.size()));
  }
  return folder;
}

std::string_view sample_key(std::string_view path) {
  return path.substr(0, path.find('.', path.size() - file_name(path).size()));
}

void list_shard(Listing& listing, int shard, Omissions& omissions) {
  const auto& [shard_path, folder] = listing.shards[shard];
  TarReader reader(shard_path);
  const size_t first = listing.entries.size();
  std::unordered_map<std::string, std::string_view> labels;
  std::unordered_map<std::string, std::pair<int64_t, int64_t>> extents;  // For hard links, to earlier members.
  while (std::optional<Member> member = reader.next()) {
    const bool hard_link = member->type == '1' && extents.contains(member->link);
    const bool regular = member->type == '0' || member->type == '\0' || member->type == '7';
    if (regular) extents[member->name] = {member->offset, member->bytes};
    const std::string_view name = without_leading_dots(member->name);
    if (member->type == '5' || has_stray_component(name)) continue;
    if (!regular && !hard_link) {
      omissions.add("link(s) or special file(s) in shards", fmt::format("{}:{}", shard_path, name));
      continue;
    }
    const auto [offset, bytes] = extents[hard_link ? member->link : member->name];
    const std::string path = folder + std::string(name);
    if (name.ends_with(".cls")) {
      labels[std::string(sample_key(path))] = listing.text->keep(trim(reader.text(offset, bytes)));
      continue;
    }
    if (!has_image_extension(name)) {
      const std::string start = reader.text(offset, std::min<int64_t>(bytes, formats::signature_bytes));
      if (formats::recognize({reinterpret_cast<const uint8_t*>(start.data()), start.size()}) == nullptr) {
        omissions.add("file(s) that are not images", fmt::format("{}:{}", shard_path, name));
        continue;
      }
    }
    listing.entries.push_back({listing.text->keep(path), {}, offset, bytes, shard});
  }
  for (size_t i = first; i < listing.entries.size() && !labels.empty(); ++i) {
    const auto label = labels.find(std::string(sample_key(listing.entries[i].path)));
    if (label != labels.end()) listing.entries[i].label = label->second;
  }
}

}  // namespace

bool is_tar(Bytes start) {
  if (start.size() < tar_block) return false;
  // The checksum counts its own eight bytes as spaces.
  const auto sum = [&](size_t begin, size_t end) { return std::accumulate(&start[begin], &start[end - 1] + 1, 0); };
  return parse_number(as_text(start.subspan(148, 8)), 8) == sum(0, 148) + 8 * ' ' + sum(156, tar_block);
}

Listing list_shards(const std::string& source, std::vector<std::string> shards, Omissions& omissions) {
  std::ranges::sort(shards);
  Listing listing{source};
  for (const std::string& path : shards) {
    listing.shards.push_back(
        {path, implied_folder(without_leading_dots(std::string_view(path).substr(source.size())))});
    try {
      list_shard(listing, static_cast<int>(listing.shards.size()) - 1, omissions);
    } catch (const std::system_error& error) {
      throw InputError(fmt::format("cannot read {}: {}", path, error.code().message()));
    }
  }
  std::ranges::sort(listing.entries, {},
                    [](const Entry& entry) { return std::tie(entry.path, entry.shard, entry.offset); });
  return listing;
}

}  // namespace tacit::sources
