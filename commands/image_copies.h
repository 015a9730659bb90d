// A folder that gets copies of some images of a data set, for someone to sort. No file in it is ever replaced.
#pragma once

#include <filesystem>
#include <string>

#include "data/dataset.h"

namespace tacit {

// Errors are InputError, which name `flag`.
class ImageCopies {
 public:
  // Makes the folder if need be. It may not lie in `data`, where its subfolders would be taken for classes.
  ImageCopies(std::string flag, const std::filesystem::path& folder, const std::filesystem::path& data,
              DatasetPtr images);

  // The copy has the image's own bytes, or bare pixels as a PNG, and its name unless another file has that.
  std::filesystem::path add(int64_t index) const;

 private:
  StoredImage read(int64_t index, ReusedBuffer& buffer) const;

  std::string flag_;
  std::filesystem::path folder_;
  DatasetPtr images_;
};

}  // namespace tacit
