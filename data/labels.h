// Choosing the labelled part of a data set.
#pragma once

#include "data/dataset.h"

namespace tacit {

// For each class, its images in order. A label of -1 is in none.
std::vector<std::vector<int64_t>> members_of_classes(const std::vector<int>& labels, int64_t classes);
std::vector<std::vector<int64_t>> members_of_classes(const Dataset& data);

// `count` images of each class, or all of a smaller one, in the data set's order. A larger count keeps the images
// that a smaller one drew.
std::vector<int64_t> draw_per_class(const Dataset& data, int64_t count, uint64_t seed);

}  // namespace tacit
