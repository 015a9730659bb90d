// Data sets that come as arrays of pixels: CIFAR-10's batches in either layout, and IDX files like Fashion-MNIST's.
#pragma once

#include <optional>

#include "data/dataset.h"

namespace tacit::sources {

struct PixelArray {
  struct Part {
    std::string file;
    int64_t images;
  };

  ImageSize size;
  int channels = 3;             // Or 1, for grey.
  std::vector<uint8_t> pixels;  // [images, height, width, channels]
  std::vector<int> labels;      // [images], or empty.
  std::vector<std::string> classes;
  std::vector<Part> parts;  // Where the images came from, in order.
};

struct ArraySplits {
  PixelArray train;
  std::optional<PixelArray> val;
};

// `path` is one such file, their folder, or the folder above that. Nothing if it is none of these.
// Throws InputError.
std::optional<ArraySplits> read_arrays(const std::filesystem::path& path);

DatasetPtr make_array_dataset(PixelArray array);

}  // namespace tacit::sources
