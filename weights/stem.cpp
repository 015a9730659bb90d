#include "weights/stem.h"

#include <fmt/core.h>

#include "engine/error.h"
#include "weights/traced_trunk.h"

namespace tacit {

// Nothing says which of its bands the new ones would stand for.
void require_stem_for(const ModelSpec& model, int channels) {
  if (model.channels() == channels || (model.channels() == 3 && model.has_trunk())) return;
  throw InputError(
      fmt::format("the weights were trained on {} bands, and these images give {}. Pick as many with --bands.",
                  model.pixels.band_count(), channels));
}

void fit_stem(Checkpoint& weights, int channels) {
  if (weights.tensors.empty() || weights.model.channels() == channels) return;
  require_stem_for(weights.model, channels);
  const auto declared = TracedTrunk(Model(weights.model)).tensors();
  const auto& [name, shape] =
      *std::ranges::find(declared, 4, [](const auto& tensor) { return std::ssize(tensor.second); });
  const auto stem = weights.tensors.find("encoder." + name);
  if (stem == weights.tensors.end() || stem->second.shape != shape) return;  // For whoever loads them to name.

  const int64_t filters = shape[0], had = shape[1], taps = shape[2] * shape[3];
  const std::vector<float> before = stem->second.values<float>();
  const float scale = static_cast<float>(had) / static_cast<float>(channels);
  std::vector<float> after;
  after.reserve(filters * channels * taps);
  for (int64_t filter = 0; filter < filters; ++filter) {
    for (int64_t i = 0; i < channels * taps; ++i)
      after.push_back(scale * before[filter * had * taps + i % (had * taps)]);
  }
  stem->second = Array::of({filters, channels, shape[2], shape[3]}, after);
}

void take_input_of(const ModelSpec& model, Checkpoint& weights) {
  fit_stem(weights, model.channels());
  weights.model = model;
}

}  // namespace tacit
