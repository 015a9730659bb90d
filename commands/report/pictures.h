// Whole images with their names, for the pages of `audit` and `search`.
#pragma once

#include <string>

#include "data/dataset.h"

namespace tacit {

class Pictures {
 public:
  Pictures(DatasetPtr images, PixelFormat pixels) : images_(std::move(images)), pixels_(std::move(pixels)) {}

  // The image above two lines of text and its path, or an empty frame if it cannot be read. `tone` is "good",
  // "bad", "asked" or empty.
  std::string figure(int64_t index, const std::string& headline, const std::string& detail,
                     std::string_view tone = {}) const;

 private:
  std::string image(int64_t index) const;

  DatasetPtr images_;
  PixelFormat pixels_;
};

// Figures side by side, in as many lines as they need.
std::string shelf(std::string_view figures);

}  // namespace tacit
