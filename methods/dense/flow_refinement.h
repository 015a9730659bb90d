// A flow to a fraction of a pixel, by the variational method of Brox et al. (2004) on features in place of colours.
#pragma once

#include "methods/dense/matching.h"

namespace tacit {

// Moves `flow` [height, width, 2], which must be right to about a pixel, so as to lower the sum of two terms: the
// distance between each `kept` pixel's feature and the target's at its match, and the length of the flow's gradient.
// The second counts less across the source's edges.
void refine_flow(std::vector<float>& flow, std::span<const uint8_t> kept, const MatchSide& source,
                 const FeatureMap& target);

}  // namespace tacit
