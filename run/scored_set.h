// A run may be launched again with another --val. scores.csv holds the scores of one set, which scored-on.json names.
#pragma once

#include "data/dataset.h"
#include "run/observer.h"
#include "run/settings.h"

namespace tacit {

// If the folder's scores are of another set, or were taken in another way, they move to scores-N.csv, beside
// scored-on-N.json. Call it before config.json is replaced. `val` may be null.
void keep_scores_with_their_set(const std::filesystem::path& run, const Dataset* val, const Settings& settings,
                                Observer& observer);

}  // namespace tacit
