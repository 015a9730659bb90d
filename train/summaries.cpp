#include "train/summaries.h"

#include <fmt/core.h>

#include "data/band_view.h"

namespace tacit {
namespace {

constexpr int64_t most_pictures = 6;

// A batch is a function of the seed and the step, so its first rows can be made again, whatever the device.
// They are the share of the first of many ranks.
NamedArrays first_views(const Stream& stream, uint64_t seed, int64_t step) {
  const int64_t wanted = std::min(stream.batch, ceil_div(most_pictures, std::ssize(stream.views)));
  int64_t rows = wanted;
  while (stream.batch % rows != 0) ++rows;
  Loader loader(stream.images, {.views = stream.views,
                                .batch = stream.batch,
                                .ranks = {0, static_cast<int>(stream.batch / rows)},
                                .sampler = stream.sampler,
                                .seed = seed,
                                .first_step = step - 1,
                                .max_unreadable_share = 1});
  const Batch& batch = loader.next();
  NamedArrays pictures;
  for (int64_t row = 0; row < wanted; ++row) {
    for (size_t view = 0; view < stream.views.size(); ++view) {
      const ViewRecipe& recipe = stream.views[view];
      pictures[fmt::format("image{}_view{}", row, view)] =
          Array::of({recipe.size.height, recipe.size.width, 3},
                    picture_of_view(recipe, &batch.views[view][row * recipe.bytes()]));
    }
  }
  return pictures;
}

void log_group(EventLog& events, int64_t step, const std::string& prefix, Backend& backend, const VariableGroup& group,
               double factor) {
  Array flat(backend.storage(group.dtype()), {group.final_size()});
  backend.download(flat.bytes, group.data());
  std::vector<float> values = flat.values<float>();
  for (float& value : values) value *= static_cast<float>(factor);
  for (const Variable& variable : group.variables()) {
    events.histogram(prefix + variable.name, step,
                     std::span(values).subspan(variable.offset, element_count(variable.shape)));
  }
}

}  // namespace

// ResNet-50's take as long as several steps on a GPU, and a megabyte.
bool summaries_due(int64_t step, int64_t total_steps) {
  return step == 1 || step == total_steps || step % std::max<int64_t>(500, total_steps / 50) == 0;
}

void log_pictures(EventLog& events, int64_t step, NamedArrays pictures, const std::vector<Stream>& streams,
                  uint64_t seed) {
  if (pictures.empty()) pictures = first_views(streams.at(0), seed, step);
  while (std::ssize(pictures) > most_pictures) pictures.erase(std::prev(pictures.end()));
  for (const auto& [name, rgb] : pictures) events.image("images/" + name, step, rgb);
  events.flush();
}

void log_histograms(EventLog& events, int64_t step, Backend& backend, const State& state, double loss_scale) {
  const VariableGroup* gradients = state.find("gradient");
  if (gradients == nullptr) return;
  log_group(events, step, "weights/", backend, *gradients->source(), 1);
  log_group(events, step, "gradients/", backend, *gradients, 1 / loss_scale);
  events.flush();
}

}  // namespace tacit
