// Small pairs of one size, cut from large ones of any.
#pragma once

#include "data/pairs/pair.h"

namespace tacit {

// Each is a random crop of a random pair. The target's crop follows the motion, so that most of the source's stays in
// view, and what a small pair does not fill is background. They have no geodesics.
std::shared_ptr<const PairSet> cropped_pairs(std::shared_ptr<const PairSet> whole, ImageSize size, int64_t count,
                                             uint64_t seed);

}  // namespace tacit
