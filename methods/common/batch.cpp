#include "methods/common/batch.h"

#include <fmt/core.h>

#include "engine/error.h"

namespace tacit {

int64_t resolve_batch(Settings& settings, int64_t fallback, const Dataset* data, Ranks ranks, int64_t limit) {
  const int64_t images = data ? data->size() : INT64_MAX;
  if (images < 2) throw InputError("--data holds one image, and training needs at least two. Add more.");
  if (const int64_t most = std::min(images, limit); most < fallback) {
    // A round number, which the usual counts of ranks and groups divide.
    const int64_t unit = most >= 64 ? 32 : most >= 8 ? 8 : most >= 2 ? 2 : 1;
    fallback = most / unit * unit;
  }

  const int64_t batch = settings.integer("batch", fallback);
  if (batch > images) {
    throw InputError(
        fmt::format("--batch {} is larger than the data, which has {} training images. Lower it, or leave "
                    "it out for one that fits.",
                    batch, images));
  }
  if (batch % ranks.count != 0) {
    throw InputError(
        fmt::format("--batch {} cannot be split evenly over {} ranks. Use --batch {}, or another number of "
                    "ranks.",
                    batch, ranks.count, std::max<int64_t>(batch / ranks.count, 1) * ranks.count));
  }
  return batch;
}

int resolve_bn_groups(Settings& settings, int64_t batch, int64_t wanted) {
  int64_t nearest = 1;
  for (int64_t groups = 2; wanted > 0 && groups <= batch / 2;
       ++groups) {  // A group of one image has no statistics to speak of.
    if (batch % groups != 0) continue;
    if (nearest == 1 || std::abs(groups - wanted) < std::abs(nearest - wanted)) nearest = groups;
    if (groups >= wanted) break;
  }
  const int64_t groups = settings.integer("bn-groups", nearest);
  if (batch % groups != 0) {
    throw InputError(
        fmt::format("--bn-groups {} does not divide the batch of {}. Use --bn-groups {}, or another --batch.", groups,
                    batch, nearest));
  }
  return static_cast<int>(groups);
}

}  // namespace tacit
