// The table beside a file of features, which has a line for each row.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "data/sources/listing.h"

namespace tacit {

// F.npy's table is F.csv.
inline std::filesystem::path paths_beside(std::filesystem::path npy) { return npy.replace_extension(".csv"); }

// Each list has an entry for every row, or is empty. Labels and splits are in the columns `label` and `split`, or else
// in the paths, where those lie as in a data set's folder.
struct FeatureTable {
  // Throws InputError. There need be no table.
  FeatureTable(const std::filesystem::path& npy, int64_t rows, const DataOptions& options);

  std::vector<std::string> paths;
  std::vector<std::string> labels;     // "" for none.
  std::vector<sources::Split> splits;  // If there are any, some are for training.
  std::string why_no_labels;           // A message, where `labels` is empty.
  std::vector<std::string> notes;
};

}  // namespace tacit
