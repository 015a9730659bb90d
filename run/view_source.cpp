#include "run/view_source.h"

#include "engine/random.h"

namespace tacit {

Tensor input_of_views(Graph& graph, int64_t rows, ImageSize size, const PixelFormat& format) {
  return graph.input(format.is_picture() ? DType::u8 : DType::f32,
                     {rows, size.height, size.width, format.band_count()});
}

ViewSource::ViewSource(const Session& session, const DatasetPtr& dataset, LoaderOptions options)
    : dataset_(dataset), options_(std::move(options)) {
  options_.plans_only &= options_.views.front().pixels.is_picture();
  if (!options_.resident) return;
  const auto pixels = options_.cache->contents();
  resident_ = session.backend->allocate(pixels.size());
  session.backend->upload(resident_.get(), std::as_bytes(pixels));
}

std::vector<Tensor> ViewSource::trace(Graph& graph) const {
  std::vector<Tensor> views;
  if (!dataset_ || !options_.plans_only) {
    for (const ViewRecipe& recipe : options_.views) {
      views.push_back(input_of_views(graph, rows(), recipe.size, recipe.pixels));
    }
    return views;
  }
  graph.begin_phase("augment");
  const Tensor pixels = resident_ ? graph.resident(resident_, DType::u8, {std::ssize(options_.cache->contents())})
                                  : graph.input(DType::u8, {static_cast<int64_t>(options_.pixels_capacity())});
  for (const ViewRecipe& recipe : options_.views) {
    const Shape shape{rows(), recipe.size.height, recipe.size.width, 3};
    const Tensor plans = graph.input(DType::u8, {shape[0], sizeof(ViewPlan)});
    graph.emit(
        op::RenderViews{shape[0], shape[1], shape[2], pixels, plans, views.emplace_back(graph.make(DType::u8, shape))});
  }
  graph.begin_phase("forward");
  return views;
}

Feed ViewSource::feed_of(std::span<const uint8_t> views) const {
  if (options_.views.front().pixels.is_picture()) return views;
  return std::span(reinterpret_cast<const float*>(views.data()), views.size() / sizeof(float));
}

std::vector<Feed> ViewSource::noise() {
  std::vector<Feed> feeds;
  for (size_t i = 0; i < options_.views.size(); ++i) {
    const size_t bytes = rows() * options_.views[i].bytes();
    if (i == noise_.size()) {
      Random random(options_.seed, "fake view", i, options_.ranks.rank);
      uint8_t* memory = noise_.emplace_back(options_.memory_for_pixels(bytes)).get();
      if (options_.views[i].pixels.is_picture()) {
        std::generate_n(memory, bytes, [&] { return static_cast<uint8_t>(random.bits()); });
      } else {
        std::generate_n(reinterpret_cast<float*>(memory), bytes / sizeof(float), [&] { return random.uniform(0, 1); });
      }
    }
    feeds.push_back(feed_of({noise_[i].get(), bytes}));
  }
  return feeds;
}

std::vector<Feed> ViewSource::next() {
  if (!dataset_) return noise();
  if (!loader_) loader_.emplace(dataset_, options_);
  const Batch& batch = loader_->next();
  indices_ = batch.indices;
  std::vector<Feed> feeds;
  feeds.reserve(options_.views.size() + 1);
  for (const auto& views : batch.views) feeds.push_back(feed_of(views));
  if (options_.plans_only && !resident_) feeds.emplace_back(batch.pixels);
  for (const auto& plans : batch.plans) {
    feeds.emplace_back(std::span(reinterpret_cast<const uint8_t*>(plans.data()), plans.size_bytes()));
  }
  return feeds;
}

}  // namespace tacit
