// All that is amiss in a set of images, from one graph of their features' neighbours.
#pragma once

#include "curate/duplicates.h"
#include "curate/label_errors.h"
#include "curate/outliers.h"

namespace tacit {

// A row is a readable image.
struct Audit {
  // `features` are of all those images, which are read again for their pixels. The session has one rank.
  Audit(const Session& session, DatasetPtr images, Features features, const PixelFormat& pixels, int threads);

  int64_t rows() const { return std::ssize(indices); }
  std::string name(int64_t row) const { return images->name(indices[row]); }
  // Empty for -1.
  std::string class_name(int label) const { return label < 0 ? "" : images->classes()[label]; }

  DatasetPtr images;
  // By row:
  std::vector<int64_t> indices;
  std::vector<int> labels;
  Looks looks;
  Duplicates duplicates;
  std::vector<LabelDoubt> doubts;
  std::vector<Oddness> oddness;

  // Rows, the worst first: all that are flagged, and in any case a tenth.
  std::vector<int64_t> doubtful, odd;
  std::vector<std::vector<int64_t>> clusters;  // Rows. The largest comes first, and in each the most typical.
};

}  // namespace tacit
