// Finds the files that a table's cells name, by their paths or only by their ids.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "data/sources/folder_index.h"
#include "data/sources/listing.h"

namespace tacit::sources::table {

class ImageFinder {
 public:
  // `image_folder` may be empty. Throws InputError if it is no folder.
  ImageFinder(std::string table, const std::string& image_folder);

  // Whether the cell is a file's path: absolute, or from --image-folder, the table's folder or the current one.
  bool is_path(const std::string& cell);

  // For a path such as cat/1.jpg in splits/train.csv. If it leads to a file from the folder above the table's, that
  // folder stands for --image-folder from then on.
  bool find_above(const std::string& cell);
  // For a path that starts with folders which are not here, as /kaggle/input/set/train/1.jpg does. If the rest leads to
  // a file, that start is ignored in every cell from then on.
  bool find_foreign_start(const std::string& cell);

  // Where to search for ids, in order: --image-folder, the table's folder, and image folders beside that.
  enum class Area : uint8_t { given, own, beside };
  FolderIndex& index_of(Area area);

  // Sets the listing's folder, and turns its entries' cells into paths. Ids that have no file are left out.
  // Returns where it found them, in words, if it had to search. Throws InputError.
  std::string locate(Listing& listing, Omissions& omissions);

 private:
  std::string_view without_foreign_start(std::string_view cell) const;
  // As the disk spells it, which may be with other slashes or in another Unicode form.
  std::optional<std::string> on_disk(const std::string& folder, std::string path);
  std::optional<std::string> in_another_form(const std::string& folder, std::string_view path);
  void take_as_paths(Listing& listing, const std::string& folder);

  std::string table_, own_folder_, image_folder_;  // Folders are empty, or end in a slash.
  std::string foreign_start_;
  std::map<Area, FolderIndex> indexes_;
  std::unordered_map<std::string, bool> paths_tried_;
  // For each folder, its names that are not ASCII, by their composed forms.
  std::map<std::string, std::unordered_map<std::string, std::string>> spellings_;
};

// The message for a table none of whose images is found, such as the one on this line.
std::string cannot_find(const std::string& table, int64_t line, std::string_view name);

}  // namespace tacit::sources::table
