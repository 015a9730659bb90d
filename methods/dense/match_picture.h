// One picture of how two images were matched.
#pragma once

#include "methods/dense/matching.h"

namespace tacit {

struct Picture {
  ImageSize size;
  std::vector<uint8_t> rgb;  // [height, width, 3]

  Pixels pixels() const { return {rgb.data(), size}; }
  Array array() const { return Array::of({size.height, size.width, 3}, rgb); }
};

// From the left: the source and the target with lines for some matches, the features of both as colours under one
// projection, and the target warped onto the source. Small images are enlarged. `flow` is [height, width, 2].
Picture match_picture(const MatchSide& source, const MatchSide& target, std::span<const float> flow);

}  // namespace tacit
