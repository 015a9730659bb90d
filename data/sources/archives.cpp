// Lists the images of tar and zip archives, as if they had been unpacked side by side.
#include "data/sources/archives.h"

#include <fmt/core.h>

#include <array>
#include <climits>
#include <system_error>
#include <utility>

#include "data/codecs/formats.h"
#include "data/sources/layout.h"
#include "engine/error.h"
#include "io/text.h"
#include "io/zip.h"

namespace tacit::sources {
namespace {

// Without the empty, "." and ".." parts that lead nowhere inside an archive.
std::string plain_path(std::string_view name) {
  std::string plain;
  while (!name.empty()) {
    const std::string_view part = name.substr(0, name.find('/'));
    name.remove_prefix(std::min(part.size() + 1, name.size()));
    if (!part.empty() && part != "." && part != "..") plain.append(plain.empty() ? "" : "/").append(part);
  }
  return plain;
}

bool has_stray_component(std::string_view name) {
  for (; !top_folder(name).empty(); name.remove_prefix(top_folder(name).size() + 1)) {
    if (is_stray(top_folder(name))) return true;
  }
  return name.empty() || is_stray(name);
}

class ShardReader {
 public:
  ShardReader(Listing& listing, int index, Omissions& omissions)
      : listing_(listing),
        index_(index),
        shard_(listing.shards[index]),
        file_(shard_.path.c_str()),
        omissions_(omissions) {
    std::array<uint8_t, tar_block> start{};
    members_ = is_tar(file_.read(0, start)) ? tar_members(shard_, file_) : zip_members(shard_, file_);
    for (Member& member : members_) member.name = plain_path(member.name);
    std::erase_if(members_, [](const Member& member) { return has_stray_component(member.name); });
  }

  bool has_class_files() const { return std::ranges::any_of(members_, is_class_file, &Member::name); }

  // Adds its images to the listing, under the names that they have in the archive.
  void list() {
    std::vector<SampleImage> images;
    for (const Member& member : members_) {
      if (const char* kind = kind_left_out(member); kind != nullptr) {
        leave_out(kind, member);
      } else if (!is_class_file(member.name) && file_name(member.name) != annotations_name) {
        if (shard_.zip_extents) require_unpackable(shard_, member);
        images.push_back({&member});
      }
    }
    group_samples(images, members_, !shard_.zip_extents, [&](const Member& member) { return text_of(member); });

    const size_t first = listing_.entries.size();
    for (const auto& [member, label, is_spare] : images) {
      if (is_spare) {
        leave_out("further image(s) of samples that have one", *member);
        continue;
      }
      listing_.entries.push_back(
          {listing_.text->keep(member->name), listing_.text->keep(label), member->offset, member->bytes, index_});
    }
    for (const Member& member : members_) {
      if (file_name(member.name) != annotations_name || member.is_link) continue;
      label_by_annotations(listing_, first, member.name, text_of(member));
    }
  }

 private:
  // Null for an image, or a file of labels.
  const char* kind_left_out(const Member& member) const {
    const std::string_view name = member.name;
    if (member.is_link) return "link(s) or special file(s) in archives";
    if (name.size() > PATH_MAX) return "file(s) whose paths are too long";
    if (has_image_extension(name) || is_class_file(name) || file_name(name) == annotations_name) return nullptr;
    if (is_camera_raw(name)) return left_out_raw;
    if (is_packed(name)) return "archive(s) inside archives, which must be unpacked";
    if (name.ends_with(".json")) return left_out_other;
    std::array<uint8_t, formats::signature_bytes> start{};
    const auto bytes = std::span(start).first(std::min(member.bytes, std::ssize(start)));
    try {
      return formats::recognize(shard_.read(file_, member.offset, bytes)) != nullptr ? nullptr : left_out_other;
    } catch (const BadZipEntry&) {
      return "file(s) that cannot be opened";
    }
  }

  void leave_out(const char* kind, const Member& member) const {
    omissions_.add(kind, fmt::format("{}:{:.200}", shard_.path, member.name));
  }

  // Of a file of labels. They are read one after another, so all together are limited too.
  std::string text_of(const Member& member) {
    constexpr int64_t longest_label = 4096, longest_list = 16 << 20;
    std::string text(std::min(member.bytes, is_class_file(member.name) ? longest_label : longest_list), '\0');
    text_bytes_ += std::ssize(text);
    try {
      if (text_bytes_ > 100 * file_bytes_ + longest_list) {
        throw BadZipEntry("and the labels before it unpack to over 100 times the archive's size");
      }
      shard_.read(file_, member.offset, {reinterpret_cast<uint8_t*>(text.data()), text.size()});
    } catch (const BadZipEntry& fault) {
      throw InputError(
          fmt::format("{}:{} {}. Unpack the archive to a folder.", shard_.path, member.name, fault.what()));
    }
    return text;
  }

  Listing& listing_;
  int index_;
  Shard& shard_;
  InputFile file_;
  Omissions& omissions_;
  std::vector<Member> members_;
  int64_t file_bytes_ = file_.size(), text_bytes_ = 0;
};

// Whether each label goes with a folder of its own. Its name then says more than a number in a .json does.
bool labels_repeat_folders(const Listing& listing) {
  std::map<std::string_view, std::string_view> label_of, folder_of;
  for (const Entry& entry : listing.entries) {
    const std::string_view whole = folder_part(entry.path);
    if (whole.empty() || entry.label.empty()) return false;
    const std::string_view folder = file_name(whole.substr(0, whole.size() - 1));
    if (label_of.try_emplace(folder, entry.label).first->second != entry.label ||
        folder_of.try_emplace(entry.label, folder).first->second != folder) {
      return false;
    }
  }
  return label_of.size() > 1;
}

}  // namespace

Listing list_shards(const std::string& source, std::vector<std::string> shards, Subfolders subfolders,
                    Omissions& omissions) {
  std::ranges::sort(shards);
  Listing listing{source};
  std::vector<ArchiveSummary> summaries;
  bool has_class_files = false;
  for (const std::string& path : shards) {
    const size_t first = listing.entries.size();
    listing.shards.push_back({path});
    try {
      ShardReader reader(listing, static_cast<int>(summaries.size()), omissions);
      reader.list();
      has_class_files = has_class_files || reader.has_class_files();
    } catch (const std::system_error& error) {
      throw InputError(fmt::format("cannot read {}: {}", path, error.code().message()));
    }
    ArchiveSummary summary{std::string_view(path).substr(source.size())};
    if (summary.path.starts_with('/')) summary.path.remove_prefix(1);
    for (size_t i = first; i < listing.entries.size(); ++i) {
      summary.folders.insert(folder_part(listing.entries[i].path));
      if (!listing.entries[i].label.empty()) summary.labels.insert(listing.entries[i].label);
    }
    summaries.push_back(std::move(summary));
  }

  const std::vector<std::string> folders = implied_folders(summaries, subfolders);
  for (size_t i = 0; i < folders.size(); ++i) listing.shards[i].folder = folders[i];
  const bool by_folder = !has_class_files && subfolders != Subfolders::none && labels_repeat_folders(listing);
  const std::shared_ptr<TextPool> old_text = std::exchange(listing.text, std::make_shared<TextPool>());
  for (Entry& entry : listing.entries) {
    entry.path = listing.text->keep(folders[entry.shard] + std::string(entry.path));
    entry.label = by_folder ? "" : listing.text->keep(entry.label);
  }
  std::ranges::sort(listing.entries, {},
                    [](const Entry& entry) { return std::tie(entry.path, entry.shard, entry.offset); });
  return listing;
}

}  // namespace tacit::sources
