// What files and folders say of the labelled part of a data set.
#pragma once

#include "data/labels.h"

namespace tacit {

// A folder with no images among the class folders of `data`, which was opened from `root`. Empty if there is none.
std::filesystem::path find_empty_class_folder(const std::filesystem::path& root, const Dataset& data);

// The images that a subset file names, in the data set's order. Each line is an image's index from 0, its file name,
// or the end of its path. Throws InputError with the file and line.
std::vector<int64_t> read_subset_file(const std::filesystem::path& path, const Dataset& data);

}  // namespace tacit
