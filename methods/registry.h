// The one table of methods.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "methods/method.h"

namespace tacit {

std::vector<Method> all_methods();
std::optional<Method> method_named(const std::string& name);

// The method that reads this run. Imported weights, and runs of a method that a program defined for itself, get one
// that scores the trunk by its neighbours and cannot train. Throws InputError for a method of a later release.
Method method_of(const Checkpoint& run);

// For a number by which a program sets up a method of its own.
SettingSpec parameter_setting(const std::string& name);

}  // namespace tacit
