// Guesses at the classes of a pool of images, from the labels of a few of them.
#pragma once

#include "data/labels.h"
#include "methods/ladder/feature_space.h"

namespace tacit {

// Each row's class, or -1. Every class has a row.
using KnownLabels = std::vector<int>;

// How common each class is in the pool, going by the nearest class mean. Differences that the errors of that rule could
// explain are taken for none: equal shares gain a few points where they hold, and lose twenty where they do not.
std::vector<float> class_shares(const FeatureSpace& space, const KnownLabels& known);

// Raises scores [rows, classes] to `power`, and scales them by Sinkhorn's iteration until each row sums to 1 and each
// class has its share. A row with a label then gets that.
Matrix balanced(Matrix scores, float power, const std::vector<float>& shares, const KnownLabels& known);

// Label propagation (Zhou et al. 2004) over the graph of nearest neighbours. Returns chances, [rows, classes].
Matrix propagate_labels(const FeatureSpace& space, const KnownLabels& known);

}  // namespace tacit
