#include "tools/cli/bench_loader.h"

#include <fmt/core.h>

#include "data/loader.h"
#include "engine/error.h"
#include "io/inert_text.h"

namespace tacit::cli {

std::function<void()> loader_workload(const std::filesystem::path& data, int64_t batch, size_t cache_bytes) {
  const auto photos = open_dataset(data).train;
  if (batch > photos->size()) {
    throw InputError(fmt::format("a batch of {} is more than the {} images in {}. Lower --batch.", batch,
                                 photos->size(), data.string()));
  }
  const ViewRecipe view = moco_v2_view({224, 224});
  const auto loader = std::make_shared<Loader>(
      photos, LoaderOptions{.views = {view, view},
                            .batch = batch,
                            .cache_bytes = cache_bytes,
                            .on_unreadable = [](const std::string& name, const std::string& reason) {
                              fmt::print(stderr, "Skipping {}: {}\n", inert(name), inert(reason));
                            }});
  return [loader] { loader->next(); };
}

}  // namespace tacit::cli
