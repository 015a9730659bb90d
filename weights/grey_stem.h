// A network that was made for grey images, as one for RGB that computes the same from each pixel's luma.
#pragma once

#include "engine/array.h"
#include "engine/ops.h"

namespace tacit {

// [filters, 1, size, size] -> [filters, 3, size, size], each channel with its share of Pillow's luma (ITU-R 601).
Array spread_over_rgb(const Array& filters);

// The shares add up to the standardised luma only if all channels have one mean and deviation. Where they differ, each
// becomes their average.
PixelStatistics grey_statistics(PixelStatistics statistics);

}  // namespace tacit
