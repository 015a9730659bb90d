// Walks a folder tree. A file with an image's extension is listed unopened; any other is judged by its first bytes.
#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <array>
#include <set>
#include <system_error>

#include "data/codecs/formats.h"
#include "data/sources/archives.h"
#include "data/sources/layout.h"
#include "engine/error.h"
#include "io/input_file.h"
#include "io/text.h"

namespace tacit::sources {
namespace {

class Walk {
 public:
  Walk(Listing& listing, Omissions& omissions) : listing_(listing), omissions_(omissions) {
    // A link to a folder above this one is a loop too, and would bring in the neighbours.
    std::error_code error;
    for (auto path = std::filesystem::canonical(listing.folder, error); path.has_relative_path();) {
      path = path.parent_path();
      if (struct stat status{}; stat(path.c_str(), &status) == 0) seen_.emplace(status.st_dev, status.st_ino);
    }
  }

  // Each folder is read once, under its real path if it has one here, and else under the first link to it.
  void run() {
    for (real_.insert(""); !real_.empty() || !linked_.empty();) {
      auto& waiting = real_.empty() ? linked_ : real_;
      read_folder(waiting.extract(waiting.begin()).value());
    }
  }

  std::vector<std::string> tars, zips;
  std::vector<std::string> annotations;  // From the listing's folder.

 private:
  // `folder` is relative to the listing's, and is empty or ends in a slash.
  void read_folder(const std::string& folder) {
    const std::string path = listing_.folder + folder;
    const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
    const auto fail = [&] {
      throw InputError(fmt::format("cannot list the folder {}: {}. Make it readable, or move it out of the data.", path,
                                   std::generic_category().message(errno)));
    };
    struct stat status {};
    if (!directory || fstat(dirfd(directory.get()), &status) != 0) fail();
    if (!seen_.emplace(status.st_dev, status.st_ino).second) {
      omissions_.add("link(s) that loop or repeat a folder", path);
      return;
    }
    std::string relative;
    for (;;) {
      errno = 0;
      const dirent* item = readdir(directory.get());
      if (item == nullptr) break;
      if (is_stray(item->d_name)) continue;
      relative.assign(folder).append(item->d_name);
      visit(dirfd(directory.get()), *item, relative);
    }
    if (errno != 0) fail();
  }

  void visit(int directory, const dirent& item, const std::string& relative) {
    const auto type_by_stat = [&](int flags) {
      struct stat status {};
      return fstatat(directory, item.d_name, &status, flags) == 0 ? IFTODT(status.st_mode) : int{DT_UNKNOWN};
    };
    unsigned type = item.d_type != DT_UNKNOWN ? item.d_type : type_by_stat(AT_SYMLINK_NOFOLLOW);
    const bool link = type == DT_LNK;
    if (link) type = type_by_stat(0);

    if (type == DT_DIR) {
      (link ? linked_ : real_).insert(relative + '/');
    } else if (has_image_extension(relative)) {  // Even a broken link, which is named when it is read.
      add(relative);
    } else if (is_camera_raw(relative)) {  // Most begin as a TIFF does, with a thumbnail.
      omissions_.add(left_out_raw, listing_.folder + relative);
    } else if (type == DT_REG && item.d_name == annotations_name) {
      annotations.push_back(relative);
    } else if (type == DT_REG) {
      sniff(relative);
    } else {
      omissions_.add("broken link(s) or special file(s)", listing_.folder + relative);
    }
  }

  void sniff(const std::string& relative) {
    const std::string path = listing_.folder + relative;
    std::array<uint8_t, tar_block> buffer{};
    try {
      const auto start = InputFile(path.c_str()).read(0, buffer);
      if (is_tar(start)) {
        tars.push_back(path);
      } else if (is_zip(start) && lowercase(relative).ends_with(".zip")) {  // Documents and weights are zips too.
        zips.push_back(path);
      } else if (formats::recognize(start) != nullptr) {
        add(relative);
      } else if (lowercase(relative).ends_with(".csv")) {
        omissions_.add("table(s), whose labels are read only if the table is given as the data", path);
      } else {
        omissions_.add(is_packed(relative) ? "archive(s) that must be unpacked first" : left_out_other, path);
      }
    } catch (const std::system_error&) {
      omissions_.add("file(s) that cannot be opened", path);
    }
  }

  void add(const std::string& relative) { listing_.entries.push_back({listing_.text->keep(relative)}); }

  Listing& listing_;
  Omissions& omissions_;
  std::set<std::string> real_, linked_;  // Folders yet to be read.
  std::set<std::pair<dev_t, ino_t>> seen_;
};

}  // namespace

Listing list_folder(const std::string& folder, Subfolders subfolders, Omissions& omissions) {
  Listing listing{folder, folder.ends_with('/') ? folder : folder + '/'};
  Walk walk(listing, omissions);
  walk.run();
  std::vector<std::string> shards = walk.tars;
  for (const std::string& zip : walk.zips) {
    if (walk.tars.empty()) {
      shards.push_back(zip);
    } else {
      omissions.add("zip file(s) beside tar files", zip);
    }
  }
  // A few pictures beside archives are previews, and an archive beside many is a backup.
  if (!shards.empty() && shards.size() >= listing.entries.size()) {
    Listing packed = list_shards(folder, std::move(shards), subfolders, omissions);
    if (!packed.entries.empty()) {
      for (const Entry& entry : listing.entries) omissions.add("image(s) beside archives", listing.name_of(entry));
      return packed;
    }
  } else {
    for (const std::string& shard : shards) omissions.add("archive(s) beside images", shard);
  }
  for (const std::string& path : walk.annotations) {
    label_by_annotations(listing, 0, path, read_text_within(listing.folder + path, most_text_bytes));
  }
  std::ranges::sort(listing.entries, {}, &Entry::path);
  return listing;
}

}  // namespace tacit::sources
