// The one table of architectures.
#pragma once

#include "models/trunk.h"

namespace tacit {

// Every family's names, in words.
std::string architecture_names();

// Both throw InputError for a name that no family has.
Architecture architecture_of(std::string_view name);
Trunk trunk_named(std::string_view name, const TrunkOptions& options = {});

}  // namespace tacit
