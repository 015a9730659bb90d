// Semi-global matching (Hirschmueller 2008) in two dimensions. Each pixel searches a window of the other image, and
// pays for disagreeing with its neighbours, so that flat and repeating regions follow the detail around them.
#pragma once

#include "methods/dense/matching.h"

namespace tacit {

inline constexpr int window_step = 8;

// Features are unit vectors. Each window has `side` pixels a side, a multiple of `window_step`, and lies around where
// the flow `guess` leads. Returns the flow [height, width, 2], which may leave the target.
std::vector<float> search_windows(const MatchSide& source, const MatchSide& target, std::span<const float> guess,
                                  int side, const Reach& reach);

}  // namespace tacit
