#include "models/local_feature_net.h"

#include <algorithm>
#include <cmath>

#include "engine/recompute.h"

namespace tacit {
namespace {

// Neighbouring pixels differ by far less than the deviation that standardised images have.
constexpr double contrast_gain = 8;

// Training adds noise and shading to every band, which would drown the others if a flat one were scaled up.
PixelStatistics with_least_deviation(PixelStatistics statistics) {
  for (double& deviation : statistics.deviation) deviation = std::max(deviation, 0.1);
  return statistics;
}

// By a pixel. Zeros would draw a frame around each image, and the frames would match each other.
Tensor with_edges_repeated(Tensor x) {
  for (const int axis : {1, 2}) {
    x = concat(concat(slice(x, axis, 0, 1), x, axis), slice(x, axis, x.size(axis) - 1, 1), axis);
  }
  return x;
}

Tensor filters_for(const Scope& s, const Tensor& x, int64_t channels) {
  const int64_t inputs = x.size(-1);
  return s.weight("weight", {channels, 3, 3, inputs}, Initializer::normal(std::sqrt(2. / (9. * inputs))));
}

// Each filter sums to 0 in every band, so it sees differences of light and never its level.
Tensor contrasts(const Scope& s, const Tensor& x, int64_t channels) {
  const Tensor free = filters_for(s, x, channels), taps = cast(free, DType::f32).reshaped({channels, 9, x.size(-1)});
  const Tensor filters = cast(((taps - mean(taps, 1)) * contrast_gain).reshaped(free.shape()), free.dtype());
  return conv2d(with_edges_repeated(x), filters, 1, Padding::none);
}

}  // namespace

Tensor LocalFeatureNet::operator()(const Scope& scope, const Tensor& images) const {
  return in_parts(images, [net = *this, s = scope.in_stage(0) / "local"](const Tensor& part) {
    Tensor x = standardize(part, with_least_deviation(net.pixel_statistics), s.precision());
    for (int i = 0; i <= std::ssize(net.widths); ++i) {
      const bool last = i == std::ssize(net.widths);
      const int64_t channels = last ? features : net.widths[i];
      const Scope layer = s / i;
      x = i == 0 ? contrasts(layer, x, channels) : conv2d(x, filters_for(layer, x, channels), 1);
      // A flat image has no contrasts, and its feature gets its direction from the last bias.
      const Tensor bias = layer.parameter("bias", {channels}, last ? Initializer::normal(0.1) : Initializer());
      x = add_bias(x, bias, {.activation = last ? Activation::none : Activation::relu});
    }
    return l2_normalize(cast(x, DType::f32));
  });
}

}  // namespace tacit
