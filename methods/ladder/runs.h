// The runs that `tacit train` leaves when it climbs a ladder, as `eval`, `predict` and `report` see them. They have no
// command of their own.
#pragma once

#include "methods/method.h"

namespace tacit {

// With labels: a classifier.
Method ladder_method();
// Without: a trunk.
Method features_method();

// Whether --labeled, --labels-per-class or --subset says which labels to learn from.
bool learns_from_labels(const Settings& settings);

}  // namespace tacit
