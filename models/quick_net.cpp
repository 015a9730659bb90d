#include "models/quick_net.h"

#include <fmt/core.h>

#include "engine/layers.h"
#include "engine/recompute.h"

namespace tacit {
namespace {

Tensor quick_layer(const Scope& s, const Tensor& x, const ConvOptions& options) {
  return conv_norm(s / "conv1", s / "bn1", x, options, {.relu = true});
}

std::optional<Trunk> quick_net_trunk(std::string_view name, const TrunkOptions& options) {
  if (name != "quicknet") return std::nullopt;
  return Trunk::of(QuickNet{options.width, options.small_stem});
}

}  // namespace

Architecture quick_net_architecture() { return {.names = "quicknet", .named = quick_net_trunk, .has_stems = true}; }

int64_t QuickNet::feature_width() const { return 4 * scaled_channels(64, width); }

Tensor QuickNet::operator()(const Scope& s, const Tensor& images) const { return mean_pool(last_map(s, images)); }

Tensor QuickNet::last_map(const Scope& s, const Tensor& images) const {
  // Cosines nearly decorrelate a photograph's patches, and batch norm levels them. So the rest sees whitened input from
  // the first step, where random filters would all respond to the mean colour.
  Tensor x = quick_layer(s, images, {.channels = 32, .size = 3, .stride = 2, .start = Initializer::cosine_filters()});
  if (!small_stem) x = max_pool(x, 3, 2);

  constexpr std::array<int, stages> strides{1, 2, 1};
  for (int stage = 0; stage < stages; ++stage) {
    const Scope layer = s.in_stage(stage + 1) / fmt::format("layer{}", stage + 1);
    const ConvOptions options{.channels = scaled_channels(64, width) << stage, .size = 3, .stride = strides[stage]};
    x = recomputable(x, [=](const Tensor& input) { return quick_layer(layer, input, options); });
  }
  return x;
}

}  // namespace tacit
