#include "data/cache_filling.h"

#include "data/decoder.h"
#include "data/parallel.h"

namespace tacit {

size_t likely_cached_bytes(const Dataset& dataset, std::span<const ViewRecipe> views) {
  const ImageSize typical = dataset.typical_size();
  return dataset.size() * typical.reduced(reduction_for(views, typical)).pixels() * views.front().pixels.pixel_bytes();
}

size_t most_cached_bytes(const Dataset& dataset, std::span<const ViewRecipe> views) {
  return (size_t{64} << 20) + 8 * likely_cached_bytes(dataset, views);
}

bool fill_cache(ImageCache& cache, const Dataset& dataset, std::span<const ViewRecipe> views, size_t limit, int threads,
                Ranks share) {
  const int64_t count = ceil_div(dataset.size() - share.rank, share.count);
  return visit_in_parallel<std::optional<ImageReader>>(count, threads, [&](auto& reader, int64_t place) {
    if (!reader) reader.emplace(views.front().pixels);
    const int64_t index = place * share.count + share.rank;
    try {
      const ImageSize size = reader->open(dataset, index);
      return cache.insert(index, size, reader->decode(reduction_for(views, size))) && cache.contents().size() <= limit;
    } catch (const BadImage&) {
      return true;  // It is reported when its turn comes.
    }
  });
}

}  // namespace tacit
