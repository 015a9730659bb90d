// Images that a program hands over one by one: files, or pixels in memory.
#pragma once

#include <variant>

#include "data/dataset.h"

namespace tacit {

struct BareImage {
  ImageSize size;
  std::span<const uint8_t> bytes;  // [height, width, bands.count] of bands.type. They are borrowed.
  StoredBands bands;
};
using ListedImage = std::variant<std::filesystem::path, BareImage>;

// In the order given, and without labels. An image in memory is named by its place, as in "images[2]". Throws
// InputError if there are files, and none of them can be read.
DatasetPtr open_image_list(const std::vector<ListedImage>& images, const std::string& name, double max_megapixels);

}  // namespace tacit
