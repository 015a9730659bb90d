#include "data/sources/listing.h"

#include <fmt/core.h>

#include <algorithm>

#include "io/zip.h"

namespace tacit::sources {

std::span<uint8_t> Shard::read(const InputFile& file, int64_t offset, std::span<uint8_t> out) const {
  if (!zip_extents) return file.read(offset, out);
  unzip(file, (*zip_extents)[offset], out);
  return out;
}

std::string Listing::name_of(const Entry& entry) const {
  if (entry.shard < 0) return fmt::format("{}{}", folder_of(entry), entry.path);
  const Shard& shard = shards[entry.shard];
  return fmt::format("{}:{}", shard.path, entry.path.substr(shard.folder.size()));
}

Listing Listing::without_entries() const {
  return {source,           folder,      shards, {}, text, classes_from_folders, subfolders, labelled_by_folder,
          labelled_by_name, root_folders};
}

void Omissions::add(std::string_view what, std::string_view example) {
  const auto kind = std::ranges::find(kinds_, what, &Kind::what);
  if (kind == kinds_.end()) {
    kinds_.push_back({std::string(what), std::string(example), 1});
    return;
  }
  ++kind->count;
  if (example < kind->example) kind->example = example;  // The same on every file system.
}

void Omissions::tell(const std::vector<std::string>& notes) {
  for (const std::string& note : notes) {
    if (std::ranges::count(told_, note) == 0) told_.push_back(note);
  }
}

std::vector<std::string> Omissions::notes() const {
  std::vector<std::string> notes = told_;
  for (const auto& [what, example, count] : kinds_) {
    notes.push_back(fmt::format("left out {} {}{} {}", count, what, count == 1 ? ":" : ", such as", example));
  }
  return notes;
}

}  // namespace tacit::sources
