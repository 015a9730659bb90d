#include "train/stream_cache.h"

#include "data/cache_filling.h"
#include "dist/shared_memory.h"
#include "dist/together.h"

namespace tacit {

StreamCache open_stream_cache(const Session& session, const Dataset& dataset, std::span<const ViewRecipe> views,
                              size_t host_bytes, size_t device_bytes) {
  Communicator& world = session.world;
  const size_t likely_bytes = likely_cached_bytes(dataset, views);
  const bool fits_devices = on_all_ranks(world, likely_bytes <= device_bytes && views.front().pixels.is_picture());
  if (dataset.decoded() && !fits_devices) return {};

  host_bytes = std::min(host_bytes, most_cached_bytes(dataset, views));
  std::optional<SharedMemory> shared;
  if (world.ranks().count > 1 && session.program.speedups.shared_cache) {
    shared = share_memory(world, ImageCache::index_bytes(dataset.size()), host_bytes);
  }
  const size_t budget = shared ? shared->pooled_bytes : host_bytes;
  StreamCache cache;
  together(world, [&] {
    if (budget == 0) return;
    cache.images = shared ? std::make_shared<ImageCache>(dataset.size(), budget, shared->data)
                          : std::make_shared<ImageCache>(dataset.size(), budget);
  });

  if (fits_devices && on_all_ranks(world, likely_bytes <= budget)) {
    const bool filled = fill_cache(*cache.images, dataset, views, device_bytes, session.loader.threads,
                                   shared ? shared->sharers : Ranks());
    const bool all_filled = on_all_ranks(world, filled);  // Only now are a shared cache's contents whole.
    const size_t bytes = cache.images->contents().size();
    cache.resident = on_all_ranks(world, all_filled && bytes > 0 && bytes <= device_bytes);
  }
  return dataset.decoded() && !cache.resident ? StreamCache() : cache;
}

}  // namespace tacit
