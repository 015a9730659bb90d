// One network's features of the first images of a pool. They are saved as they come, so a kill loses only seconds.
#pragma once

#include <limits>

#include "evaluate/embedder.h"
#include "methods/ladder/memos.h"

namespace tacit {

// All ranks make the same calls.
class PoolFeatures {
 public:
  static constexpr double no_limit = std::numeric_limits<double>::infinity();

  // Takes up what `memos` has under `name`.
  PoolFeatures(std::string name, const Embedder& embedder, DatasetPtr images, Memos& memos);

  // Until the first `count` images have been tried, or `Memos::seconds` has passed `deadline`.
  void extend(int64_t count, double deadline = no_limit);

  int64_t tried() const { return tried_; }
  // Of those that could be read. Only rank 0 has the values.
  const Features& all() const { return features_; }
  // Their positions, among the first `count`.
  std::span<const int64_t> readable(int64_t count) const;
  // A copy of their features.
  Features first(int64_t count) const;
  // As measured so far, decoding included.
  double seconds_per_image() const { return seconds_ / static_cast<double>(std::max<int64_t>(tried_, 1)); }

 private:
  std::string part_name() const;
  void add(const Features& part, int64_t tried, double seconds);

  std::string name_;
  const Embedder& embedder_;
  DatasetPtr images_;
  Memos& memos_;
  Features features_;
  int64_t tried_ = 0;
  double seconds_ = 0;
};

}  // namespace tacit
