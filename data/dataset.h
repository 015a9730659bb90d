// A fixed, ordered list of images, with labels where the source has them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "data/image.h"
#include "data/pixel_format.h"

namespace tacit {

constexpr double default_max_megapixels = 256;

// An image as its source holds it: the bytes of a file, or else bare pixels of a known size.
struct StoredImage {
  std::span<const uint8_t> bytes;
  ImageSize bare_size;
  double max_megapixels = default_max_megapixels;  // A file whose header claims more is refused.
  StoredBands bare_bands;                          // Bare pixels are [height, width, count].
};

// How to read a data set where its files leave room for doubt. What is empty is worked out from them.
struct DataOptions {
  double max_megapixels = default_max_megapixels;
  std::string path_column, label_column, split_column;  // Of a table: a name, a number from 1, or "none".
  std::string image_folder;                             // Where a table's images are.
  std::string subfolders;                               // "classes", or "none" if they are not.
};

// What a fixed sample of a data set's readable images holds.
struct BandCensus {
  StoredBands usual;
  bool any_deep = false;
};

constexpr uint32_t no_camera = 0;

// Whom an image shows, for faces and re-identification.
struct IdentityRecord {
  std::string_view identity;    // Its label, or its folder's path below the root. Empty if it has neither.
  uint32_t camera = no_camera;  // A hash of the name that a list file gives.
  std::string_view list;        // The file that lists it, if one does,
  int64_t line = 0;             // and where.
};

class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;
  // An index into `classes()`, or -1.
  virtual int label(int64_t index) const = 0;
  // In a fixed order, and shared by the two splits of a `Splits`. Empty without labels.
  virtual const std::vector<std::string>& classes() const = 0;
  // For messages and CSV files: a path, or a file and a position in it.
  virtual std::string name(int64_t index) const = 0;
  virtual IdentityRecord identity_of(int64_t index) const {
    return {label(index) < 0 ? std::string_view() : classes()[label(index)]};
  }
  // The median size of a fixed sample of readable images.
  virtual ImageSize typical_size() const = 0;
  virtual BandCensus band_census() const { return {}; }
  // Names the data, wherever it lies, by its files' names and classes and a small sample of their contents.
  virtual uint64_t fingerprint() const = 0;
  // Also changes with the size of any file, and with any byte of a larger sample. A faithful copy has the same.
  virtual uint64_t digest() const { return fingerprint(); }

  // Whether the images are bare pixels in memory, which no cache would make faster.
  virtual bool decoded() const = 0;
  // The result may lie in `buffer`. Threads may call this at once. Throws BadImage.
  virtual StoredImage read(int64_t index, ReusedBuffer& buffer) const = 0;
  // Bytes that stay the same only while `read` gives the same, and that cost far less: where the file lies, and when it
  // last changed. Empty where nothing but reading can tell. Threads may call this at once.
  virtual std::string stamp(int64_t /*index*/) const { return {}; }
};

using DatasetPtr = std::shared_ptr<const Dataset>;

struct Splits {
  DatasetPtr train;
  DatasetPtr val;                  // Null if there is none.
  std::vector<std::string> notes;  // For the user: what was left out, and why.
  DatasetPtr rest;                 // From `open_every_image`: those in neither split, such as test/ beside val/.

  // Those that are not null, in order.
  std::vector<DatasetPtr> sets() const {
    std::vector all{train, val, rest};
    std::erase(all, nullptr);
    return all;
  }
};

// Recognises `data` by its content. `val`, if not empty, replaces any validation split inside it.
// Throws InputError.
Splits open_dataset(const std::filesystem::path& data, const std::filesystem::path& val = {},
                    const DataOptions& options = {});

// For commands that have something to say of each image, whatever its split.
Splits open_every_image(const std::filesystem::path& data, const DataOptions& options = {});

// The images of `whole` at `indices`, in that order, with its classes.
DatasetPtr subset(DatasetPtr whole, std::vector<int64_t> indices);
// The same with other classes, and a label for each index.
DatasetPtr subset(DatasetPtr whole, std::vector<int64_t> indices, std::vector<int> labels,
                  std::vector<std::string> classes);

// The images of each part in turn. Classes of the same name are one class.
DatasetPtr concatenate(std::vector<DatasetPtr> parts);

// Images that are already in memory. rgb: [count, height, width, 3]. labels: [count], or empty.
DatasetPtr make_dataset(ImageSize size, std::vector<uint8_t> rgb, std::vector<int> labels = {},
                        std::vector<std::string> classes = {});

}  // namespace tacit
