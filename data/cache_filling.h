// How much of a cache a data set takes, and filling one before the first step.
#pragma once

#include "data/cache.h"
#include "data/dataset.h"
#include "data/view.h"
#include "engine/communicator.h"

namespace tacit {

// If all its images were of the typical size.
size_t likely_cached_bytes(const Dataset& dataset, std::span<const ViewRecipe> views);
// With room for images that are far larger.
size_t most_cached_bytes(const Dataset& dataset, std::span<const ViewRecipe> views);

// Decodes one rank's share of the readable images into the cache. False once that is full, or holds over `limit` bytes.
bool fill_cache(ImageCache& cache, const Dataset& dataset, std::span<const ViewRecipe> views, size_t limit, int threads,
                Ranks share = {});

}  // namespace tacit
