#include "models/sphere_net.h"

#include <fmt/core.h>

#include "engine/layers.h"
#include "engine/recompute.h"

namespace tacit {
namespace {

constexpr std::array<int, 4> units{1, 2, 4, 1};  // In each stage.

Tensor slopes(const Scope& s, int64_t channels) {
  return s.parameter("weight", {channels}, Initializer::constant(0.25));
}

// [N, H, W, C] -> [N, H / 2, W / 2, channels], rounded up.
Tensor opening(const Scope& s, const Tensor& x, int64_t channels) {
  const Tensor filters =
      (s / "conv").weight("weight", {channels, 3, 3, x.size(-1)}, glorot(9 * x.size(-1), 9 * channels));
  const Tensor bias = (s / "conv").parameter("bias", {channels}, {});
  return prelu(conv2d(x, filters, 2, Padding::same), slopes(s / "prelu", channels), {.bias = bias});
}

// x + PReLU(conv(PReLU(conv(x))))
Tensor unit(const Scope& s, const Tensor& x) {
  const int64_t channels = x.size(-1);
  const auto layer = [&](int i, const Tensor& input, const Tensor& residual) {
    const Tensor filters =
        (s / fmt::format("conv{}", i)).weight("weight", {channels, 3, 3, channels}, Initializer::normal(0.01));
    const Tensor y = conv2d(input, filters, 1);
    return prelu(y, slopes(s / fmt::format("prelu{}", i), channels), {.residual = residual});
  };
  return layer(2, layer(1, x, {}), x);
}

// A linear layer on the whole map. Its weight is shaped as filters are, so checkpoints hold it channel by channel.
Tensor embedding(const Scope& s, const Tensor& x, int64_t features) {
  const int64_t inputs = x.count() / x.size(0);
  const Tensor weight = s.weight("weight", {features, x.size(1), x.size(2), x.size(3)}, glorot(inputs, features));
  const Tensor y = matmul(x.reshaped({x.size(0), inputs}), weight.reshaped({features, inputs}), {.b = true});
  return add_bias(y, s.parameter("bias", {features}, {}));
}

std::optional<Trunk> sphere_net_trunk(std::string_view name, const TrunkOptions& options) {
  return name == "spherenet20" ? std::optional(Trunk::of(SphereNet{options.width})) : std::nullopt;
}

}  // namespace

Architecture sphere_net_architecture() {
  return {.names = "spherenet20",
          .named = sphere_net_trunk,
          .one_image_size = true,
          .ends_in_embedding = true,
          .pixel_statistics = "signed"};
}

int64_t SphereNet::feature_width() const { return scaled_channels(512, width); }

Tensor SphereNet::operator()(const Scope& s, const Tensor& images) const {
  Tensor x = images;
  for (int stage = 0; stage < 4; ++stage) {
    const Scope layer = s.in_stage(stage + 1) / fmt::format("layer{}", stage + 1);
    x = opening(layer, x, scaled_channels(64, width) << stage);
    for (int i = 0; i < units[stage]; ++i) {
      x = recomputable(x, [=](const Tensor& input) { return unit(layer / i, input); });
    }
  }
  return embedding(s.in_stage(stages) / "layer5", x, feature_width());
}

}  // namespace tacit
