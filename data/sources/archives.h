// Tar and zip archives, whose images are read in place.
#pragma once

#include <functional>

#include "data/sources/names.h"

namespace tacit::sources {

// A file in an archive.
struct Member {
  std::string name;
  int64_t offset = 0, bytes = 0;  // As `Shard::read` takes them.
  bool is_link = false;           // Or anything else that has no bytes of its own.
};

// How much of a file shows whether it is an archive.
constexpr size_t tar_block = 512;
bool is_tar(std::span<const uint8_t> start);
bool is_zip(std::span<const uint8_t> start);

// These throw InputError, and std::system_error.
// The members of a tar file inside the archive are listed too, in a folder of that file's name.
std::vector<Member> tar_members(const Shard& shard, const InputFile& file);
// Sets the shard's `zip_extents`.
std::vector<Member> zip_members(Shard& shard, const InputFile& file);
// Of a zip's member: refuses one that is encrypted, packed in an unusual way, or like a bomb.
void require_unpackable(const Shard& shard, const Member& member);

// An image of an archive, as WebDataset sees it.
struct SampleImage {
  const Member* member;
  std::string label;
  bool is_spare = false;  // Another image stands for its sample.
};

// Whether it is a KEY.cls, which holds a sample's label and nothing else.
bool is_class_file(std::string_view name);
// Labels `images`, which are some of `members`, and marks the spare ones. `text_of` reads a member.
void group_samples(std::vector<SampleImage>& images, const std::vector<Member>& members, bool is_tar,
                   const std::function<std::string(const Member&)>& text_of);

// What the layout of several archives depends on.
struct ArchiveSummary {
  std::string_view path;    // From the listing's source.
  NameSet folders, labels;  // Of its images.
};

// The folder that each archive's members are taken to lie in: its own, and then any split or class that it is named
// for.
std::vector<std::string> implied_folders(const std::vector<ArchiveSummary>& archives, Subfolders subfolders);

}  // namespace tacit::sources
