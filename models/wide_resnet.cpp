#include "models/wide_resnet.h"

#include <fmt/core.h>

#include "engine/layers.h"
#include "engine/recompute.h"

namespace tacit {
namespace {

// Pre-activation: nothing normalises or rectifies the shortcut. The stride sits on the second convolution.
// [N, H, W, C] -> [N, H / stride, W / stride, channels]
Tensor wide_block(const Scope& s, const Tensor& x, int64_t channels, int stride) {
  const Tensor skip =
      stride == 1 && x.size(-1) == channels
          ? x
          : conv(s / "shortcut" / 0, x, {.channels = channels, .size = 1, .stride = stride, .bias = true});
  Tensor y = batch_norm(s / "bn1", x, {.relu = true});
  y = conv_norm(s / "conv1", s / "bn2", y, {.channels = channels, .size = 3, .bias = true}, {.relu = true});
  return conv(s / "conv2", y, {.channels = channels, .size = 3, .stride = stride, .bias = true}, skip);
}

// "wide_resnet28w2" has depth 28 and widening 2.
std::optional<Trunk> wide_resnet_trunk(std::string_view name, const TrunkOptions& options) {
  constexpr std::string_view family = "wide_resnet";
  const size_t w = name.rfind('w');
  if (!name.starts_with(family) || w == 0) return std::nullopt;
  const int depth = number_in_name(name.substr(family.size(), w - family.size()), 1204);
  const int widening = number_in_name(name.substr(w + 1), 64);
  if (depth < 10 || depth % 6 != 4 || widening == 0) return std::nullopt;
  // In suncet the last running statistics keep 1% of themselves at each update, and not 90%.
  return Trunk::of(WideResNet{(depth - 4) / 6, widening, options.width, options.parity ? 0.99 : 0.1});
}

}  // namespace

Architecture wide_resnet_architecture() {
  return {.names = "a WideResNet such as wide_resnet28w2, with a depth of 10, 16, 22 and so on",
          .named = wide_resnet_trunk};
}

int64_t WideResNet::feature_width() const { return 4 * scaled_channels(16, widening * width); }

Tensor WideResNet::operator()(const Scope& s, const Tensor& images) const { return mean_pool(last_map(s, images)); }

Tensor WideResNet::last_map(const Scope& s, const Tensor& images) const {
  Tensor x = conv(s / "conv1", images, {.channels = scaled_channels(16, width), .size = 3, .bias = true});
  for (int stage = 0; stage < stages; ++stage) {
    const Scope layer = s.in_stage(stage + 1) / fmt::format("layer{}", stage + 1);
    const int64_t channels = scaled_channels(16, widening * width) << stage;
    for (int i = 0; i < blocks; ++i) {
      const int stride = stage > 0 && i == 0 ? 2 : 1;
      x = recomputable(x, [=](const Tensor& input) { return wide_block(layer / i, input, channels, stride); });
    }
  }
  return batch_norm(s / "bn1", x, {.relu = true, .momentum = last_momentum});
}

}  // namespace tacit
