#include "tacit/loader.h"

#include <fmt/core.h>

#include "api/host.h"
#include "data/loader.h"
#include "dist/cores.h"
#include "weights/model.h"
#include "weights/pixel_choice.h"

namespace tacit::v2 {
namespace {

LoaderOptions loader_options(const Dataset& data, const LoaderSettings& given) {
  require_argument(given.ranks >= 1, "ranks", "must be at least 1");
  require_argument(given.rank >= 0 && given.rank < given.ranks, "rank", "must be at least 0, and less than ranks");
  require_argument(given.batch >= 1 && given.batch <= data.size() && given.batch % given.ranks == 0, "batch",
                   fmt::format("is {}, and must be from 1 to the data's {} images, and a multiple of the {} rank(s)",
                               given.batch, data.size(), given.ranks));
  require_argument(given.first_step >= 0 && given.first_step < INT64_MAX / 2 / given.batch, "first_step",
                   "must be a step that a run can reach");
  require_argument(given.threads >= 0 && given.threads <= 4096, "threads", "must be from 0 to 4096");
  require_argument(given.cache_mib >= 0 && given.cache_mib <= INT32_MAX, "cache_mib", "must be from 0 to 2^31 - 1");
  SingleProcess alone;
  std::vector<ViewRecipe> views = recipes_from(given.views, image_size_for(data));
  const PixelFormat pictures{.ranges = ranges_of(data, {})};
  for (ViewRecipe& view : views) view.pixels = pictures;
  return {.views = views,
          .batch = given.batch,
          .ranks = {given.rank, given.ranks},
          .seed = given.seed,
          .first_step = given.first_step,
          .threads = given.threads > 0 ? given.threads : cores_for_this_rank(alone),
          .cache_bytes = static_cast<size_t>(given.cache_mib) << 20,
          .on_unreadable = [warn = given.on_warning](const std::string& name, const std::string& reason) {
            if (warn) warn(fmt::format("skipping {}: {}", name, reason));
          }};
}

}  // namespace

struct Loader::Impl {
  Impl(const std::filesystem::path& path, const LoaderSettings& settings)
      : data(open_dataset(path).train), options(loader_options(*data, settings)), loader(data, options) {}

  std::shared_ptr<const Dataset> data;
  LoaderOptions options;
  tacit::Loader loader;
  Batch batch;
};

Loader::Loader(const std::filesystem::path& data, const LoaderSettings& settings)
    : impl_(std::make_unique<Impl>(data, settings)) {}

Loader::~Loader() = default;

int64_t Loader::steps_per_epoch() const { return impl_->data->size() / impl_->options.batch; }

const std::vector<std::string>& Loader::classes() const { return impl_->data->classes(); }

const Batch& Loader::next() {
  const tacit::Batch& made = impl_->loader.next();
  Batch& batch = impl_->batch = {.indices = {made.indices.begin(), made.indices.end()}};
  for (const int64_t index : made.indices) batch.labels.push_back(impl_->data->label(index));
  for (size_t i = 0; i < made.views.size(); ++i) {
    const ImageSize size = impl_->options.views[i].size;
    batch.views.push_back({std::ssize(made.indices), size.height, size.width, made.views[i]});
  }
  return batch;
}

}  // namespace tacit::v2
