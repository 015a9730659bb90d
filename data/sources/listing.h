// The image files that a folder, archives or a list file hold, before any is read.
#pragma once

#include <deque>
#include <memory_resource>
#include <string>
#include <vector>

#include "data/dataset.h"

namespace tacit {
class InputFile;
struct ZipExtent;
}  // namespace tacit

namespace tacit::sources {

// The paths and labels of a million entries, without a million allocations.
class TextPool {
 public:
  std::string_view keep(std::string_view text) {
    auto* copy = static_cast<char*>(memory_.allocate(text.size(), 1));
    text.copy(copy, text.size());
    return {copy, text.size()};
  }

 private:
  std::pmr::monotonic_buffer_resource memory_;
};

enum class Split : uint8_t { unknown, train, val, test, query, gallery };

// The split that a folder's name or a table's cell plainly is, such as "Training", "val2017" or "test_images".
Split split_named(std::string_view name);

struct Entry {
  std::string_view path;          // From the listing's folder, or absolute.
  std::string_view label;         // Empty if there is none.
  int64_t offset = 0, bytes = 0;  // Of a member of a shard, as `Shard::read` takes them.
  int32_t shard = -1;
  int32_t layout_start = 0;  // Where the part of `path` begins that splits and classes have yet to explain.
  // Of a list file:
  int32_t line = 0;
  uint32_t camera = no_camera;
  int32_t camera_bytes = 0;  // At the end of a label of several words, which may as well be a name and a camera.
  // From a table's split column, or from the folders. Once the listing has been split, only queries keep it.
  Split split = Split::unknown;

  std::string_view layout() const { return path.substr(layout_start); }
};

// A tar or zip archive.
struct Shard {
  std::string path;
  std::string folder;  // What its members' paths begin with, before their names in the shard.
  std::shared_ptr<const std::vector<ZipExtent>> zip_extents;  // A member's offset is then an index into these.

  // The start of a member, from the shard's open file. Throws BadZipEntry, and std::system_error.
  std::span<uint8_t> read(const InputFile& file, int64_t offset, std::span<uint8_t> out) const;
};

// What the user has said of them.
enum class Subfolders : uint8_t { unsaid, classes, none };

// Copies share their text.
struct Listing {
  std::string source;  // As the user gave it.
  std::string folder;  // Empty, or ending in a slash.
  std::vector<Shard> shards;
  std::deque<Entry> entries;
  std::shared_ptr<TextPool> text = std::make_shared<TextPool>();
  bool classes_from_folders = true;
  Subfolders subfolders = Subfolders::unsaid;
  bool labelled_by_folder = false, labelled_by_name = false;
  int root_folders = 0;  // How many folders each path begins with, up to its split's.

  std::string_view folder_of(const Entry& entry) const {
    return entry.path.starts_with('/') ? std::string_view() : folder;
  }
  // For messages: a path, or an archive and a name in it.
  std::string name_of(const Entry& entry) const;
  Listing without_entries() const;
};

// Counts what is left out of a listing, so that a million such files make one note.
class Omissions {
 public:
  // `what` completes "left out 3 ...", as in "file(s) that are not images".
  void add(std::string_view what, std::string_view example);
  // Notes of other kinds, which come first, and once each.
  void tell(const std::vector<std::string>& notes);
  std::vector<std::string> notes() const;

 private:
  struct Kind {
    std::string what, example;
    int64_t count;
  };
  std::vector<Kind> kinds_;
  std::vector<std::string> told_;
};

// These throw InputError. All but a list file's entries are sorted by the bytes of their paths.
Listing list_folder(const std::string& folder, Subfolders subfolders, Omissions& omissions);
Listing list_shards(const std::string& source, std::vector<std::string> shards, Subfolders subfolders,
                    Omissions& omissions);
Listing read_list_file(const std::string& path, const DataOptions& options, Omissions& omissions);

// If the listing has splits, leaves only that for training in it, and returns that for validation, which may be empty.
// Queries stay with their gallery. The other images go to `rest`, as queries then do too, or without one are left out.
Listing split_off_validation(Listing& listing, Omissions& omissions, Listing* rest = nullptr);
// Leaves only the validation split, if the listing has one.
void keep_validation(Listing& listing, Omissions& omissions);

// Labels the entries by their folders, where those are classes, and returns the classes of both, in Unicode's
// composed form.
std::vector<std::string> find_classes(Listing& train, Listing& val, Omissions& omissions);

// As `Dataset::read` does.
StoredImage read_entry(const Listing& listing, const Entry& entry, double max_megapixels, ReusedBuffer& buffer);

// Throws InputError if none of the images can be read.
DatasetPtr make_file_dataset(Listing listing, std::vector<std::string> classes, double max_megapixels);

// Whole numbers by value and first, then other names by their bytes.
bool class_precedes(std::string_view a, std::string_view b);

}  // namespace tacit::sources
