// The mean and the deviation of each band, with which a network's input is standardised.
#pragma once

#include <vector>

#include "data/dataset.h"

namespace tacit {

struct BandMoments {
  double mean, deviation;  // Of levels from 0 to 1.
};

// For each band of `format`, over a fixed sample of the images. `threads` has no bearing on the result.
// Throws InputError if none of the sample can be read in that format.
std::vector<BandMoments> measure_bands(const Dataset& images, const PixelFormat& format, int threads);

}  // namespace tacit
