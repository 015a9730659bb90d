// The one table of methods.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "methods/method.h"

namespace tacit {

std::vector<Method> all_methods();
std::optional<Method> method_named(const std::string& name);
// The same, or one of those of `tacit train`'s own runs, which have no command.
std::optional<Method> method_of_runs_named(const std::string& name);
// Throws InputError for a method of a later release.
Method listed_method(const std::string& name);

// The method that reads this run. Imported weights, and runs of a user's own method, get `unlisted_method`.
Method method_of(const Checkpoint& run);

}  // namespace tacit
