// A data set whose classes are the identities that its images show.
#pragma once

#include "data/dataset.h"

namespace tacit {

struct IdentityRules {
  std::string flag;
  int64_t least_images = 1, least_identities = 1;
};

// Identities are numbered within this set alone, so validation never widens the classifier. Images that show nobody,
// and identities with fewer than `least_images`, are left out with a note. `flag` names the set in messages.
// Throws InputError if a listed file is missing, or fewer than `least_identities` remain.
DatasetPtr by_identity(const DatasetPtr& data, const IdentityRules& rules, std::vector<std::string>& notes);

}  // namespace tacit
