#include "data/sources/table_images.h"

#include <fmt/core.h>

#include "data/sources/names.h"
#include "data/sources/table_headings.h"
#include "engine/error.h"
#include "io/text.h"
#include "io/unicode.h"

namespace tacit::sources::table {
namespace {

namespace fs = std::filesystem;
using Files = std::vector<const FolderIndex::File*>;

bool is_file_in(const std::string& folder, const std::string& path) {
  std::error_code error;
  return !path.empty() && fs::is_regular_file(fs::path(folder) / path, error);
}

std::vector<std::string> names_in_folder(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator item(folder + ".", error), end; !error && item != end; item.increment(error)) {
    names.push_back(item->path().filename());
  }
  return names;
}

// As in meta/train.txt beside images/. Other neighbours may be other data sets, with the same ids.
std::vector<std::string> image_folders_in(const std::string& parent) {
  std::vector<std::string> folders;
  for (const std::string& name : names_in_folder(parent)) {
    if (means_images(name) || name == "jpg" || split_named(name) != Split::unknown) folders.push_back(name + '/');
  }
  return folders;
}

// Pascal VOC's lists lie two levels down, in ImageSets/Main/.
std::string folder_above(const std::string& folder) {
  std::error_code error;
  return folder + (fs::equivalent(folder + "..", folder + "../../ImageSets", error) ? "../../" : "../");
}

// Gives each entry the one file that its cell names. Where names repeat, as in train/1.png and test/1.png, the class,
// the split or the table's own name must tell them apart, or only one folder must hold them all.
class IdMatcher {
 public:
  IdMatcher(Listing& listing, FolderIndex& index) : listing_(listing), index_(index) {
    const auto is_absent = [&](const Entry& entry) { return index.find(std::string(entry.path)).empty(); };
    while (std::ranges::any_of(listing.entries, is_absent) && index.deepen()) {
    }
    has_class_folders_ = finds_two_class_folders();
    for (const Entry& entry : listing.entries) {
      Files files = has_class_folders_ ? in_class_folder(entry) : Files();
      files_.push_back(files.empty() ? index.find(std::string(entry.path)) : std::move(files));
    }
    if (!any_in_doubt()) return;
    keep_places_by_name();
    keep_the_place_with_all();
  }

  // Null if it has none. Throws InputError if it has several.
  const FolderIndex::File* file_of(size_t row) const {
    const Files& files = files_[row];
    if (files.size() <= 1) return files.empty() ? nullptr : files[0];
    const Entry& entry = listing_.entries[row];
    const bool together = place_of(row, *files[0]) == place_of(row, *files[1]);
    throw InputError(fmt::format(
        "{0}, line {1}: \"{2}\" could be {3}{4} or {3}{5}. {6}", listing_.source, entry.line, entry.path, index_.root(),
        files[0]->path, files[1]->path,
        together ? "Write the extensions in the table, or give --image-folder a folder that has only one of them."
                 : "Say which folder holds the table's images with --image-folder."));
  }

  // The part of the path that the table leaves out, but for a class folder.
  std::string_view place_of(size_t row, const FolderIndex::File& file) const {
    const Entry& entry = listing_.entries[row];
    const auto is_slash = [](char c) { return c == '/' || c == '\\'; };
    const std::string_view cell = entry.path.substr(std::min(entry.path.find_first_not_of("./\\"), entry.path.size()));
    std::string_view place = file.path;
    const auto step_up = [&] { place.remove_suffix(std::min(file_name(place).size() + 1, place.size())); };
    for (int64_t parts = std::ranges::count_if(cell, is_slash); parts >= 0; --parts) step_up();
    if (has_class_folders_ && composed(file_name(place)) == composed(entry.label)) step_up();
    return place;
  }

 private:
  Files in_class_folder(const Entry& entry) const {
    return entry.label.empty() ? Files() : index_.find(fmt::format("{}/{}", entry.label, entry.path));
  }

  // One may be chance, as with the class "train".
  bool finds_two_class_folders() const {
    std::set<std::string_view> labels;
    for (auto entry = listing_.entries.begin(); entry != listing_.entries.end() && labels.size() < 2; ++entry) {
      if (!labels.contains(entry->label) && !in_class_folder(*entry).empty()) labels.insert(entry->label);
    }
    return labels.size() == 2;
  }

  bool any_in_doubt() const {
    return std::ranges::any_of(files_, [](const Files& files) { return files.size() > 1; });
  }

  // Drops the files in places that do not suit their row, provided that some row has one in a place that would.
  // `suits` depends on the row only by its split.
  template <class Suits>
  void prefer(const Suits& suits) {
    std::map<std::pair<Split, std::string_view>, bool> verdicts;
    std::set<Split> served;
    for (size_t row = 0; row < files_.size(); ++row) {
      const Split split = listing_.entries[row].split;
      for (const FolderIndex::File* file : files_[row]) {
        const auto [verdict, is_new] = verdicts.emplace(std::pair(split, place_of(row, *file)), false);
        if (is_new) verdict->second = suits(split, verdict->first.second);
        if (verdict->second) served.insert(split);
      }
    }
    for (size_t row = 0; row < files_.size(); ++row) {
      const Split split = listing_.entries[row].split;
      if (!served.contains(split)) continue;
      std::erase_if(files_[row], [&](const auto* file) { return !verdicts.at({split, place_of(row, *file)}); });
    }
  }

  void keep_places_by_name() {
    const std::string name = fs::path(listing_.source).stem();
    const Split of_table = split_mentioned_in(name);
    prefer([](Split /*split*/, std::string_view place) { return !mentions_masks(place); });
    if (!any_in_doubt()) return;
    prefer([&](Split split, std::string_view place) {
      const Split wanted = split == Split::unknown ? of_table : split;
      return wanted != Split::unknown && split_mentioned_in(place) == wanted;
    });
    if (!any_in_doubt()) return;
    prefer([&](Split split, std::string_view place) {  // Validation images are often set aside from train/.
      return (split == Split::unknown ? of_table : split) == Split::val && split_mentioned_in(place) == Split::train;
    });
    if (any_in_doubt()) prefer([&](Split /*split*/, std::string_view place) { return file_name(place) == name; });
  }

  void keep_the_place_with_all() {
    std::map<std::string_view, int64_t> rows_in;
    for (size_t row = 0; row < files_.size(); ++row) {
      std::set<std::string_view> places;
      for (const FolderIndex::File* file : files_[row]) places.insert(place_of(row, *file));
      for (const std::string_view place : places) ++rows_in[place];
    }
    const int64_t all = std::ranges::count(files_, false, &Files::empty);
    prefer([&](Split /*split*/, std::string_view place) { return rows_in.at(place) == all; });
  }

  Listing& listing_;
  FolderIndex& index_;
  bool has_class_folders_ = false;
  std::vector<Files> files_;  // Those that each row may still mean.
};

// Returns where they are, in words.
std::string take_as_ids(Listing& listing, FolderIndex& index, bool folder_given, Omissions& omissions) {
  const IdMatcher matcher(listing, index);
  std::deque<Entry> found;
  std::set<std::string_view> places;
  int64_t needed = 0, absent = 0;  // A competition's test images are often not at hand.
  for (size_t row = 0; row < listing.entries.size(); ++row) {
    Entry entry = listing.entries[row];
    needed += entry.split != Split::test ? 1 : 0;
    if (const FolderIndex::File* file = matcher.file_of(row)) {
      places.insert(matcher.place_of(row, *file));
      entry.path = listing.text->keep(file->path);
    } else {
      absent += entry.split != Split::test ? 1 : 0;
      if (!has_image_extension(entry.path)) {
        omissions.add("row(s) whose id has no image", fmt::format("{}, line {}", listing.source, entry.line));
        continue;
      }
    }
    found.push_back(entry);
  }
  if (places.empty())
    throw InputError(fmt::format("cannot find the images of {}. Give --image-folder.", listing.source));
  std::string where = (fs::path(index.root() + ".") / *places.begin() / "").lexically_normal();
  if (where == ".") where = "./";
  if (places.size() > 1) where += fmt::format(" and {} other folder(s)", places.size() - 1);
  if (2 * absent > needed && !folder_given) {
    throw InputError(
        fmt::format("only {} of the {} images of {} are near it, in {}. Name the folder to use with --image-folder.",
                    needed - absent, needed, listing.source, where));
  }
  listing.folder = index.root();
  listing.entries = std::move(found);
  return where;
}

}  // namespace

ImageFinder::ImageFinder(std::string table, const std::string& image_folder)
    : table_(std::move(table)), own_folder_(folder_part(table_)) {
  if (image_folder.empty()) return;
  if (std::error_code error; !fs::is_directory(image_folder, error)) {
    throw InputError(fmt::format("--image-folder names {}, which is no folder. Check the path.", image_folder));
  }
  image_folder_ = image_folder.ends_with('/') ? image_folder : image_folder + '/';
}

bool ImageFinder::is_path(const std::string& cell) {
  const auto [tried, is_new] = paths_tried_.emplace(without_foreign_start(cell), false);
  const std::string& path = tried->first;
  if (is_new) tried->second = on_disk(own_folder_, path) || on_disk("", path) || on_disk(image_folder_, path);
  return tried->second;
}

bool ImageFinder::find_above(const std::string& cell) {
  if (!image_folder_.empty() || !on_disk(own_folder_ + "../", cell)) return false;
  image_folder_ = own_folder_ + "../";
  paths_tried_.clear();
  return true;
}

bool ImageFinder::find_foreign_start(const std::string& cell) {
  constexpr const char* slashes = "/\\";
  for (size_t at = cell.find_first_of(slashes); at != std::string::npos; at = cell.find_first_of(slashes, at + 1)) {
    const std::string rest = cell.substr(at + 1);
    // A bare name may be another image's, as test/1.jpg is not train/1.jpg, unless the user has named the folder.
    const bool has_folder = rest.find_first_of(slashes) != std::string::npos;
    if ((!image_folder_.empty() && on_disk(image_folder_, rest)) || (has_folder && on_disk(own_folder_, rest))) {
      foreign_start_ = cell.substr(0, at + 1);
      return true;
    }
  }
  return false;
}

std::string_view ImageFinder::without_foreign_start(std::string_view cell) const {
  return cell.substr(cell.starts_with(foreign_start_) ? foreign_start_.size() : 0);
}

FolderIndex& ImageFinder::index_of(Area area) {
  if (const auto known = indexes_.find(area); known != indexes_.end()) return known->second;
  const std::string root = area == Area::given ? image_folder_
                           : area == Area::own ? own_folder_
                                               : folder_above(own_folder_);
  std::vector<std::string> folders = area == Area::beside ? image_folders_in(root) : std::vector<std::string>{""};
  if (area == Area::given && image_folder_.empty()) folders.clear();
  return indexes_.try_emplace(area, root, std::move(folders)).first->second;
}

std::optional<std::string> ImageFinder::on_disk(const std::string& folder, std::string path) {
  if (is_file_in(folder, path)) return path;
  if (path.find('\\') != std::string::npos) {
    std::ranges::replace(path, '\\', '/');
    if (is_file_in(folder, path)) return path;
  }
  return is_ascii(path) ? std::nullopt : in_another_form(folder, path);
}

std::optional<std::string> ImageFinder::in_another_form(const std::string& folder, std::string_view path) {
  const std::string start = path.starts_with('/') ? "" : folder;
  std::string found = path.starts_with('/') ? "/" : "";
  for (size_t begin = found.size(); begin < path.size();) {
    const size_t end = std::min(path.find('/', begin), path.size());
    std::string name(path.substr(begin, end - begin));
    if (std::error_code error; !is_ascii(name) && !fs::exists(fs::path(start + found) / name, error)) {
      const auto [spellings, is_new] = spellings_.try_emplace(start + found);
      for (const std::string& other : is_new ? names_in_folder(start + found) : std::vector<std::string>()) {
        if (!is_ascii(other)) spellings->second.emplace(composed(other), other);
      }
      const auto spelling = spellings->second.find(composed(name));
      if (spelling == spellings->second.end()) return std::nullopt;
      name = spelling->second;
    }
    found.append(name).append(end < path.size() ? "/" : "");
    begin = end + 1;
  }
  return is_file_in(folder, found) ? std::optional(found) : std::nullopt;
}

void ImageFinder::take_as_paths(Listing& listing, const std::string& folder) {
  listing.folder = folder;
  for (Entry& entry : listing.entries) {
    if (has_image_extension(entry.path) && is_ascii(entry.path) && entry.path.find('\\') == std::string::npos) continue;
    std::string path(entry.path);
    if (const std::optional<std::string> found = on_disk(folder, path)) {
      path = *found;
    } else {
      std::ranges::replace(path, '\\', '/');
    }
    if (path != entry.path) entry.path = listing.text->keep(path);
  }
}

std::string ImageFinder::locate(Listing& listing, Omissions& omissions) {
  constexpr size_t sample_size = 200;
  if (!foreign_start_.empty()) {
    omissions.tell({fmt::format("{}: ignored {} at the start of its paths", table_, foreign_start_)});
    for (Entry& entry : listing.entries) entry.path = without_foreign_start(entry.path);
  }
  std::vector<std::string> sample;
  for (size_t row = 0; row < listing.entries.size(); row += 1 + listing.entries.size() / sample_size) {
    sample.emplace_back(listing.entries[row].path);
  }
  const auto paths_from = [&](const std::string& folder) {
    return std::ranges::count_if(sample, [&](const std::string& cell) { return on_disk(folder, cell).has_value(); });
  };
  const auto ids_in = [&](FolderIndex& index, bool masks_count) {
    const auto is_image = [&](const FolderIndex::File* file) {
      return masks_count || !mentions_masks(folder_part(file->path));
    };
    const auto is_found = [&](const std::string& cell) { return std::ranges::any_of(index.find(cell), is_image); };
    while (std::ranges::none_of(sample, is_found) && index.deepen()) {
    }
    return std::ranges::count_if(sample, is_found);
  };
  // Paths are taken as written if most are there, or if a search finds no more.
  const auto settle = [&](const std::string& folder, Area area) -> std::optional<std::string> {
    const int64_t paths = paths_from(folder);
    if (2 * paths < std::ssize(sample) && ids_in(index_of(area), area == Area::given) > paths) {
      return take_as_ids(listing, index_of(area), area == Area::given, omissions);
    }
    if (paths == 0) return std::nullopt;
    take_as_paths(listing, folder);
    return area == Area::given ? folder : "";
  };

  if (!image_folder_.empty()) {
    if (const auto where = settle(image_folder_, Area::given)) return *where;
    omissions.tell({fmt::format("--image-folder {} holds none of the images of {}", image_folder_, table_)});
  }
  const std::string folder = paths_from(own_folder_) >= paths_from("") ? own_folder_ : "";
  for (const Area area : {Area::own, Area::beside}) {
    if (const auto where = settle(folder, area)) return *where;
  }
  // The folders that seemed to hold masks are all there is, and may be classes such as with_mask/.
  if (ids_in(index_of(Area::own), true) > 0) return take_as_ids(listing, index_of(Area::own), false, omissions);
  const Entry& first = listing.entries.front();
  throw InputError(cannot_find(table_, first.line, first.path));
}

std::string cannot_find(const std::string& table, int64_t line, std::string_view name) {
  return fmt::format(
      "{}, line {}: cannot find {}, nor any file listed near it. Paths should be absolute, or start from the table's "
      "folder or the current one. If the images are elsewhere, name their folder with --image-folder.",
      table, line, name);
}

}  // namespace tacit::sources::table
