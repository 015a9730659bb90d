// Which matches to trust, and what to put in place of the others. Flows are [height, width, 2].
#pragma once

#include "methods/dense/matching.h"

namespace tacit {

// [height, width]: 1 where a foreground pixel's match lies in the target's foreground, and `backward` leads from there
// to within a pixel of the start.
std::vector<uint8_t> mutual_matches(const FeatureMap& source, const FeatureMap& target, std::span<const float> forward,
                                    std::span<const float> backward);

// Drops small regions that move unlike all around them, which agree by chance.
void drop_islands(std::vector<uint8_t>& kept, std::span<const float> flow, ImageSize size);

// Gives each pixel that is not `kept` the flow of the nearest that is, by a distance in which edges of the image are
// long. It passes over those within `rim` pixels of a dropped one. With none kept, it changes nothing.
void fill_dropped(std::span<float> flow, std::span<const uint8_t> kept, const MatchSide& source, int rim);

}  // namespace tacit
