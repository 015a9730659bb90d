// The rules for --batch and --bn-groups, which all methods share. Neither default depends on the ranks.
#pragma once

#include "train/recipe.h"

namespace tacit {

constexpr int64_t fake_steps_per_epoch = 100;

// The default shrinks to fit the data and `limit`; a given batch must fit the data. Throws InputError.
int64_t resolve_batch(Settings& settings, int64_t fallback, const Dataset* data, Ranks ranks, int64_t limit);

// The default is the divisor of the batch nearest to `wanted` and above 1, or for 0 one group. Throws InputError.
int resolve_bn_groups(Settings& settings, int64_t batch, int64_t wanted);

}  // namespace tacit
