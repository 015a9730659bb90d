// The images whose labels a run learnt from.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "data/dataset.h"

namespace tacit {

class TaughtImages {
 public:
  // Null has none.
  explicit TaughtImages(DatasetPtr labelled);

  // Whether it is one of them, or a copy with the same file name: examples are often copied to a folder of their own.
  bool include(const Dataset& images, int64_t index);

 private:
  struct Namesakes {
    std::vector<int64_t> unread;
    std::unordered_set<size_t> contents;  // Hashes, of those that have been read.
  };

  DatasetPtr labelled_;
  std::unordered_set<std::string> paths_;
  std::unordered_map<std::string, Namesakes> by_file_name_;
};

}  // namespace tacit
