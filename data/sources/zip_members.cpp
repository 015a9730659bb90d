// Finds the members of a zip archive, and refuses at once one whose images could not be read.
#include <fmt/core.h>

#include "data/codecs/formats.h"
#include "data/sources/archives.h"
#include "engine/error.h"
#include "io/text.h"
#include "io/zip.h"

namespace tacit::sources {
namespace {

// Many formats are zip archives inside, and some of them hold pictures.
void refuse_other_formats(const std::string& path, const std::vector<ZipEntry>& entries) {
  const auto refuse = [&](const char* what) { throw InputError(fmt::format("{} {}.", path, what)); };
  if (is_one_of(path.substr(without_extension(path).size()), {".zip"})) return;
  for (const ZipEntry& entry : entries) {
    if (is_one_of(entry.name, {"[content_types].xml", "mimetype", "index/document.iwa"})) {
      refuse("is a spreadsheet or a document. If it lists images, save it as CSV");
    }
    if (file_name(entry.name) == "data.pkl")
      refuse("is a PyTorch file, and not images. Weights go to --load or --init");
  }
  if (!entries.empty() &&
      std::ranges::all_of(entries, [](const auto& entry) { return entry.name.ends_with(".npy"); })) {
    refuse("holds NumPy arrays, and not image files. Save them as images, or pass the arrays from Python");
  }
}

}  // namespace

bool is_zip(std::span<const uint8_t> start) {
  const std::string_view magic = formats::as_text(start).substr(0, 4);
  return magic == "PK\3\4" || magic == "PK\5\6" || magic == "PK\7\10";  // Also an empty one, and a split one.
}

std::vector<Member> zip_members(Shard& shard, const InputFile& file) {
  std::vector<ZipEntry> entries = read_zip_directory(shard.path, file);
  refuse_other_formats(shard.path, entries);
  std::vector<Member> members;
  std::vector<ZipExtent> extents;
  for (ZipEntry& entry : entries) {
    if (entry.name.ends_with('/')) continue;
    members.push_back({std::move(entry.name), std::ssize(extents), entry.extent.size, entry.is_link});
    extents.push_back(entry.extent);
  }
  shard.zip_extents = std::make_shared<const std::vector<ZipExtent>>(std::move(extents));
  return members;
}

void require_unpackable(const Shard& shard, const Member& member) {
  constexpr int64_t large = 64 << 20, most_expansion = 100;
  const ZipExtent& extent = (*shard.zip_extents)[member.offset];
  if (const std::string obstacle = extent.obstacle(); !obstacle.empty()) {
    throw InputError(fmt::format("{}:{} {}, so it cannot be read in place. Unpack the archive to a folder.", shard.path,
                                 member.name, obstacle));
  }
  if (extent.size > large && extent.size / most_expansion > extent.packed_size) {
    throw InputError(
        fmt::format("{}:{} would unpack to {} MiB from {} KiB, past the limit of {} times its size. If you "
                    "trust the archive, unpack it to a folder.",
                    shard.path, member.name, extent.size >> 20, extent.packed_size >> 10, most_expansion));
  }
}

}  // namespace tacit::sources
