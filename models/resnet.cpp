#include "models/resnet.h"

#include <fmt/core.h>

#include "engine/layers.h"
#include "engine/recompute.h"

namespace tacit {
namespace {

// [N, H, W, C] -> [N, H + 2 * margin, W + 2 * margin, C]
Tensor framed_in_zeros(Tensor x, int margin) {
  if (margin == 0) return x;
  for (const int axis : {1, 2}) {
    Shape strip = x.shape();
    strip[axis] = margin;
    const Tensor zeros = full(x.graph(), strip, 0, x.dtype());
    x = concat(concat(zeros, x, axis), zeros, axis);
  }
  return x;
}

// The identity, or a projection where the block changes the shape.
Tensor shortcut(const Scope& s, const Tensor& x, int64_t channels, int stride) {
  if (stride == 1 && x.size(-1) == channels) return x;
  return conv_norm(s / 0, s / 1, x, {.channels = channels, .size = 1, .stride = stride});
}

// [N, H, W, C] -> [N, H / stride, W / stride, width]
Tensor basic_block(const Scope& s, const Tensor& x, int64_t width, int stride) {
  const Tensor skip = shortcut(s / "downsample", x, width, stride);
  const Tensor y =
      conv_norm(s / "conv1", s / "bn1", x, {.channels = width, .size = 3, .stride = stride}, {.relu = true});
  return conv_norm(s / "conv2", s / "bn2", y, {.channels = width, .size = 3}, {.residual = skip, .relu = true});
}

// [N, H, W, C] -> [N, H / stride, W / stride, 4 * width].
Tensor bottleneck_block(const Scope& s, const Tensor& x, int64_t width, int stride, bool stride_on_1x1) {
  const int first = stride_on_1x1 ? stride : 1, second = stride_on_1x1 ? 1 : stride;
  const Tensor skip = shortcut(s / "downsample", x, 4 * width, stride);
  Tensor y = conv_norm(s / "conv1", s / "bn1", x, {.channels = width, .size = 1, .stride = first}, {.relu = true});
  y = conv_norm(s / "conv2", s / "bn2", y, {.channels = width, .size = 3, .stride = second}, {.relu = true});
  return conv_norm(s / "conv3", s / "bn3", y, {.channels = 4 * width, .size = 1}, {.residual = skip, .relu = true});
}

// "resnet50w2" has twice the channels of "resnet50".
std::optional<Trunk> resnet_trunk(std::string_view name, const TrunkOptions& options) {
  const size_t w = name.find('w');
  const int widening = w == std::string_view::npos ? 1 : number_in_name(name.substr(w + 1), 64);
  const auto resnet = ResNet::named(name.substr(0, w), options.width * widening, options.small_stem);
  if (!resnet || widening == 0) return std::nullopt;
  const ResNet variant = resnet->with(options.details);
  Trunk trunk = Trunk::of(variant);
  trunk.details = variant.details();
  return trunk;
}

}  // namespace

Architecture resnet_architecture() {
  return {.names = "resnet18, 34, 50, 101, 152 or 200, or a wider one such as resnet50w2",
          .named = resnet_trunk,
          .has_stems = true,
          .has_details = true};
}

std::optional<ResNet> ResNet::named(std::string_view name, double width, bool small_stem) {
  if (name == "resnet18") return ResNet{{2, 2, 2, 2}, false, width, small_stem};
  if (name == "resnet34") return ResNet{{3, 4, 6, 3}, false, width, small_stem};
  if (name == "resnet50") return ResNet{{3, 4, 6, 3}, true, width, small_stem};
  if (name == "resnet101") return ResNet{{3, 4, 23, 3}, true, width, small_stem};
  // suncet calls this one resnet151.
  if (name == "resnet152" || name == "resnet151") return ResNet{{3, 8, 36, 3}, true, width, small_stem};
  if (name == "resnet200") return ResNet{{3, 24, 36, 3}, true, width, small_stem};
  return std::nullopt;
}

int64_t ResNet::feature_width() const { return scaled_channels(64, width) * (bottleneck ? 32 : 8); }

Tensor ResNet::operator()(const Scope& s, const Tensor& images) const { return mean_pool(last_map(s, images)); }

Tensor ResNet::last_map(const Scope& s, const Tensor& images) const {
  const int64_t base = scaled_channels(64, width);
  Tensor x = framed_in_zeros(images, stem.padding - stem.size / 2);  // A convolution adds the rest.
  x = conv_norm(s / "conv1", s / "bn1", x, {.channels = base, .size = stem.size, .stride = stem.stride},
                {.relu = stem.relu});
  if (stem.pooled) x = max_pool(x, 3, 2);

  const std::array<int, stages> strides{1, 2, 2, last_stride};
  for (int stage = 0; stage < stages; ++stage) {
    const Scope layer = s.in_stage(stage + 1) / fmt::format("layer{}", stage + 1);
    for (int i = 0; i < blocks[stage]; ++i) {
      const int stride = i == 0 ? strides[stage] : 1;
      x = recomputable(x, [=, net = *this](const Tensor& input) {
        return net.bottleneck ? bottleneck_block(layer / i, input, base << stage, stride, net.stride_on_1x1)
                              : basic_block(layer / i, input, base << stage, stride);
      });
    }
  }
  return x;
}

}  // namespace tacit
