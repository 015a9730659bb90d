// PAWS on a head over frozen features.
#pragma once

#include "methods/ladder/propagation.h"

namespace tacit {

// Every class is among each step's supports.
inline constexpr int64_t most_paws_head_classes = 500;

// An image's second view is one of its nearest neighbours, so the trunk is never run again, and the whole training
// takes about a second. The head is linear and starts as the identity: one with a hidden layer, from random weights,
// ends below propagation. Returns chances, [rows, classes].
Matrix guess_by_paws(const FeatureSpace& space, const KnownLabels& known, uint64_t seed);

}  // namespace tacit
