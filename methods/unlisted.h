// Stands in for a method whose code is not here: a user's own, or that of imported weights.
#pragma once

#include "methods/method.h"

namespace tacit {

// It finds the run's images and scores its features, and cannot train.
Method unlisted_method(const Checkpoint& run);

// A parameter of a user's method: any number that bears on the result.
SettingSpec parameter_setting(const std::string& name);

}  // namespace tacit
