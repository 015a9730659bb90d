// From the features of two images at several sizes to the flow between them, coarse to fine.
#pragma once

#include <functional>

#include "methods/dense/matching.h"

namespace tacit {

// An image at one size, with a unit vector for each pixel.
struct DescribedImage : PairSide {
  ImageSize size;
  std::vector<float> features;  // [height, width, channels]

  MatchSide side() const { return {rgb, {size, features, mask}}; }
};
// Without features. It keeps some foreground, however small.
DescribedImage resized_image(const PairSide& image, ImageSize from, ImageSize to);

// The source and the target.
using PyramidLevel = std::array<DescribedImage, 2>;
// Without features.
PyramidLevel halved(const PyramidLevel& level);

// Finest first, each half the size of the one before and without features, down to one that can be searched whole.
std::vector<PyramidLevel> image_pyramid(PyramidLevel finest);

struct CheckedFlow {
  std::vector<float> flow;    // [height, width, 2]
  std::vector<uint8_t> kept;  // [height, width]: 0 where the match was dropped, and the flow filled in from around.
};

struct PyramidOptions {
  Reach reach;
  int threads = 1;
  bool stay_near = false;  // The finer levels only adjust what the coarsest has found.
};
// At the first level's size. The last is searched whole, and each other around the flow of the one after it.
CheckedFlow pyramid_flow(std::span<const PyramidLevel> levels, const PyramidOptions& options);

// The same flow between images of other sizes. Each pair of sizes is the source's and the target's.
std::vector<float> resized_flow(std::span<const float> flow, std::array<ImageSize, 2> from,
                                std::array<ImageSize, 2> to);

}  // namespace tacit
