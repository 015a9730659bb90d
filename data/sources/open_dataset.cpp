#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <set>
#include <system_error>

#include "data/codecs/formats.h"
#include "data/dataset.h"
#include "data/sources/archives.h"
#include "data/sources/arrays.h"
#include "data/sources/layout.h"
#include "engine/error.h"
#include "io/input_file.h"
#include "io/text.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;
using sources::Listing;
using sources::PixelArray;

void require_exists(const fs::path& path, const char* flag) {
  std::error_code error;
  if (fs::exists(path, error)) return;
  const std::string cause = error ? error.message() : path.empty() ? "no path was given" : "it does not exist";
  throw InputError(fmt::format("cannot open the data {}: {}. Check {}.", path.string(), cause, flag));
}

bool is_compressed(std::string_view start) {
  return std::ranges::any_of(
      std::array{"\x1f\x8b", "\xfd\x37zXZ", "BZh9", "\x28\xb5\x2f\xfd", "7z\xbc\xaf", "Rar!\x1a"},
      [&](const char* magic) { return start.starts_with(magic); });
}

sources::Subfolders subfolders_of(const DataOptions& options) {
  using enum sources::Subfolders;
  return options.subfolders == "classes" ? classes : options.subfolders == "none" ? none : unsaid;
}

Listing list_single_file(const std::string& path, const DataOptions& options, sources::Omissions& omissions) {
  std::array<uint8_t, sources::tar_block> buffer{};
  const auto start = InputFile(path.c_str()).read(0, buffer);
  // The last part of a split zip starts with anything.
  if (sources::is_tar(start) || sources::is_zip(start) || sources::lowercase(path).ends_with(".zip")) {
    return sources::list_shards(path, {path}, subfolders_of(options), omissions);
  }
  if (sources::is_camera_raw(path)) {
    throw InputError(fmt::format("{} is a camera's raw file. Develop it to a JPEG or a TIFF first.", path));
  }
  if (is_compressed(formats::as_text(start))) {
    throw InputError(
        fmt::format("{} is compressed, so its images cannot be read in place. Unpack it, to a folder or "
                    "a plain .tar.",
                    path));
  }
  if (formats::recognize(start) == nullptr && !sources::has_image_extension(path))
    return sources::read_list_file(path, options, omissions);
  Listing listing{path};
  listing.entries.push_back({listing.text->keep(path)});
  listing.classes_from_folders = false;
  return listing;
}

Listing list_files(const fs::path& path, const DataOptions& options, sources::Omissions& omissions) {
  Listing listing = fs::is_directory(path) ? sources::list_folder(path, subfolders_of(options), omissions)
                                           : list_single_file(path, options, omissions);
  listing.subfolders = subfolders_of(options);
  sources::leave_out_masks(listing, options.max_megapixels, omissions);
  if (!listing.entries.empty()) return listing;
  const std::vector<std::string> notes = omissions.notes();
  throw InputError(
      fmt::format("there are no images in {}{}. Give a folder of image files, "
                  "zip or uncompressed tar files, a list file, CIFAR-10's batches or IDX files.",
                  path.string(), notes.empty() ? "" : fmt::format(" ({})", fmt::join(notes, "; "))));
}

// Gives the array these classes, among which are all of its own.
void relabel(PixelArray& array, const std::vector<std::string>& classes) {
  std::vector<int> new_label;
  new_label.reserve(array.classes.size());
  for (const std::string& name : array.classes) new_label.push_back(std::ranges::find(classes, name) - classes.begin());
  for (int& label : array.labels) label = new_label[label];
  array.classes = classes;
}

// One split, as either kind of source gives it.
struct Source {
  std::optional<PixelArray> array;
  Listing listing;

  DatasetPtr open(const std::vector<std::string>& classes, double max_megapixels) {
    if (array) {
      relabel(*array, classes);
      return sources::make_array_dataset(std::move(*array));
    }
    return listing.entries.empty() ? nullptr : sources::make_file_dataset(std::move(listing), classes, max_megapixels);
  }
};

std::vector<std::string> shared_classes(Source& train, Source& val, sources::Omissions& omissions) {
  std::vector<std::string> classes = sources::find_classes(train.listing, val.listing, omissions);
  if (!train.array && !val.array) return classes;
  for (const Source* source : {&train, &val}) {
    if (source->array) classes.insert(classes.end(), source->array->classes.begin(), source->array->classes.end());
  }
  std::ranges::sort(classes, sources::class_precedes);
  classes.erase(std::unique(classes.begin(), classes.end()), classes.end());
  return classes;
}

void note_lookalike_classes(const std::vector<std::string>& classes, std::vector<std::string>& notes) {
  std::set<std::string> seen;
  for (const std::string& name : classes) {
    if (seen.insert(sources::lowercase(name)).second) continue;
    notes.push_back(
        fmt::format("the class \"{}\" differs from another only in letter case; they are kept apart", name));
    return;
  }
}

Splits open_splits(const fs::path& data, const fs::path& val_path, const DataOptions& options, bool with_rest) {
  sources::Omissions omissions;
  Source train, val, rest;
  if (auto arrays = sources::read_arrays(data)) {
    train.array = std::move(arrays->train);
    val.array = std::move(arrays->val);
  } else {
    train.listing = list_files(data, options, omissions);
    val.listing = sources::split_off_validation(train.listing, omissions, with_rest ? &rest.listing : nullptr);
  }
  if (!val_path.empty()) {
    val = {};
    if (auto arrays = sources::read_arrays(val_path)) {
      val.array = std::move(arrays->val ? *arrays->val : arrays->train);
    } else {
      val.listing = list_files(val_path, options, omissions);
      sources::keep_validation(val.listing, omissions);
    }
  }
  const std::vector<std::string> classes = shared_classes(train, val, omissions);
  Splits splits{train.open(classes, options.max_megapixels), val.open(classes, options.max_megapixels),
                omissions.notes()};
  note_lookalike_classes(classes, splits.notes);
  for (sources::Entry& entry : rest.listing.entries) entry.label = {};
  try {
    splits.rest = rest.open({}, options.max_megapixels);
  } catch (const InputError& error) {
    splits.notes.push_back(fmt::format("outside the training and validation folders, {}", error.what()));
  }
  return splits;
}

Splits open_existing(const fs::path& data, const fs::path& val, const DataOptions& options, bool with_rest) {
  require_exists(data, "--data");
  if (!val.empty()) require_exists(val, "--val");
  try {
    return open_splits(data, val, options, with_rest);
  } catch (const std::system_error& error) {
    throw InputError(fmt::format("cannot read the data {}{}: {}", data.string(),
                                 val.empty() ? "" : " or " + val.string(), error.what()));
  }
}

}  // namespace

Splits open_dataset(const fs::path& data, const fs::path& val, const DataOptions& options) {
  return open_existing(data, val, options, false);
}

Splits open_every_image(const fs::path& data, const DataOptions& options) {
  return open_existing(data, {}, options, true);
}

DatasetPtr make_dataset(ImageSize size, std::vector<uint8_t> rgb, std::vector<int> labels,
                        std::vector<std::string> classes) {
  const int64_t count = size.height > 0 && size.width > 0 ? std::ssize(rgb) / size.rgb_bytes() : 0;
  const auto is_class = [&](int label) { return label >= -1 && label < std::ssize(classes); };
  if (count == 0 || count * size.rgb_bytes() != std::ssize(rgb) || (!labels.empty() && std::ssize(labels) != count) ||
      !std::ranges::all_of(labels, is_class)) {
    throw std::invalid_argument("make_dataset: the pixels, size, labels and classes do not agree");
  }
  return sources::make_array_dataset(
      {.size = size, .pixels = std::move(rgb), .labels = std::move(labels), .classes = std::move(classes)});
}

}  // namespace tacit
