// The samples that a data set's deep images span, so that all of them can be scaled alike.
#pragma once

#include <span>
#include <vector>

#include "data/dataset.h"

namespace tacit {

// For PixelFormat::ranges, from a fixed sample of the deep images: none if it meets none, one for each of `bands` if
// their units differ, and otherwise one. Empty `bands` are those of a picture. `threads` has no bearing on the result.
std::vector<PixelRange> find_ranges(const Dataset& dataset, std::span<const int> bands, int threads);

}  // namespace tacit
