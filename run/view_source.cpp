#include "run/view_source.h"

#include "engine/random.h"

namespace tacit {

ViewSource::ViewSource(const Session& session, const DatasetPtr& dataset, LoaderOptions options)
    : dataset_(dataset), options_(std::move(options)) {
  if (!options_.resident) return;
  const auto pixels = options_.cache->contents();
  resident_ = session.backend->allocate(pixels.size());
  session.backend->upload(resident_.get(), std::as_bytes(pixels));
}

Shape ViewSource::view_shape(const ViewRecipe& recipe) const {
  return {options_.batch / options_.ranks.count, recipe.size.height, recipe.size.width, 3};
}

std::vector<Tensor> ViewSource::trace(Graph& graph) const {
  std::vector<Tensor> views;
  if (!dataset_ || !options_.plans_only) {
    for (const ViewRecipe& recipe : options_.views) views.push_back(graph.input(DType::u8, view_shape(recipe)));
    return views;
  }
  graph.begin_phase("augment");
  const Tensor pixels = resident_ ? graph.resident(resident_, DType::u8, {std::ssize(options_.cache->contents())})
                                  : graph.input(DType::u8, {static_cast<int64_t>(options_.pixels_capacity())});
  for (const ViewRecipe& recipe : options_.views) {
    const Shape shape = view_shape(recipe);
    const Tensor plans = graph.input(DType::u8, {shape[0], sizeof(ViewPlan)});
    graph.emit(
        op::RenderViews{shape[0], shape[1], shape[2], pixels, plans, views.emplace_back(graph.make(DType::u8, shape))});
  }
  graph.begin_phase("forward");
  return views;
}

std::vector<Feed> ViewSource::noise() {
  std::vector<Feed> feeds;
  for (size_t i = 0; i < options_.views.size(); ++i) {
    const size_t bytes = element_count(view_shape(options_.views[i]));
    if (i == noise_.size()) {
      Random random(options_.seed, "fake view", i, options_.ranks.rank);
      std::generate_n(noise_.emplace_back(options_.memory_for_pixels(bytes)).get(), bytes,
                      [&] { return static_cast<uint8_t>(random.bits()); });
    }
    feeds.emplace_back(std::span<const uint8_t>(noise_[i].get(), bytes));
  }
  return feeds;
}

std::vector<Feed> ViewSource::next() {
  if (!dataset_) return noise();
  if (!loader_) loader_.emplace(dataset_, options_);
  const Batch& batch = loader_->next();
  indices_ = batch.indices;
  std::vector<Feed> feeds(batch.views.begin(), batch.views.end());
  if (options_.plans_only && !resident_) feeds.emplace_back(batch.pixels);
  for (const auto& plans : batch.plans) {
    feeds.emplace_back(std::span(reinterpret_cast<const uint8_t*>(plans.data()), plans.size_bytes()));
  }
  return feeds;
}

}  // namespace tacit
