#include "models/geo_feature_net.h"

#include "engine/layers.h"
#include "engine/recompute.h"

namespace tacit {
namespace {

// A convolution whose bias is still to be added. Where nothing but instance norms will see it, they cancel it: then it
// is declared, to keep the published layout, and never added.
struct Convolved {
  Tensor y, bias;

  Tensor biased(Activation activation = Activation::none) const {
    return add_bias(y, bias, {.activation = activation});
  }
};

Convolved convolve(const Scope& s, const Tensor& x, int64_t channels, int size, int stride = 1) {
  const int64_t taps = int64_t{size} * size, inputs = x.size(-1);
  const Tensor filters = s.weight("weight", {channels, size, size, inputs}, glorot(taps * inputs, taps * channels));
  return {conv2d(x, filters, stride, Padding::same), s.parameter("bias", {channels}, {})};
}

Tensor unit(const Scope& s, const Tensor& x, int64_t channels) {
  return convolve(s, instance_norm(x, {.relu = true}), channels, 3).y;
}

Tensor residual(const Scope& s, const Tensor& input, int64_t channels, int stride) {
  return recomputable(input, [=](const Tensor& x) {
    Tensor y = convolve(s / "conv1", instance_norm(x), channels, 3, stride).biased(Activation::relu);
    y = convolve(s / "conv2", instance_norm(y), channels, 3).biased(Activation::relu);
    return instance_norm(convolve(s / "shortcut", x, channels, 1, stride).y, {.residual = y});
  });
}

Tensor stem(const Scope& s, const Tensor& x, int64_t channels) {
  const Tensor y = unit(s / "conv2", convolve(s / "conv1", x, channels, 3).y, channels);
  return instance_norm(convolve(s / "shortcut", x, channels, 1).y, {.residual = y});
}

// Every level's features, finest first. Those that nothing reads are pruned.
std::vector<Tensor> u_net(const GeoFeatureNet& net, const Scope& s, const Tensor& images) {
  const std::vector<int64_t>& widths = net.widths;
  std::vector<Tensor> skips, pyramid(net.levels());
  Tensor x = stem(s / "stem", images, widths[0]);
  for (int level = 0; level < net.levels(); ++level) {
    const Scope down = s / "down" / level;
    skips.push_back(x);
    x = residual(down / 1, residual(down / 0, x, widths[level + 1], 1), widths[level + 1], 2);
  }
  x = unit(s / "bridge" / 1, unit(s / "bridge" / 0, x, widths.back()), widths.back());
  for (int level = net.levels(); level-- > 0;) {
    const Scope up = s / "up" / level;
    x = residual(up / 1, residual(up / 0, upsample_concat(x, skips[level]), widths[level + 1], 1), widths[level + 1],
                 1);
    pyramid[level] = l2_normalize(cast(convolve(s / "head" / level, x, net.features, 1).biased(), DType::f32));
  }
  return pyramid;
}

Tensor padded(Tensor x, int64_t multiple) {
  constexpr double black = -1;
  for (const int axis : {1, 2}) {
    Shape strip = x.shape();
    strip[axis] = round_up(x.size(axis), multiple) - x.size(axis);
    if (strip[axis] > 0) x = concat(x, full(x.graph(), strip, black, x.dtype()), axis);
  }
  return x;
}

}  // namespace

std::vector<Tensor> GeoFeatureNet::operator()(const Scope& scope, const Tensor& images, int wanted) const {
  const auto side = [&](int axis, int level) { return ceil_div(images.size(axis), int64_t{1} << level); };
  std::vector<Shape> shapes(wanted);
  for (int level = 0; level < wanted; ++level) shapes[level] = {side(1, level), side(2, level), features};

  // A batch that runs in parts has one result, so an image's levels travel end to end in one row.
  const Tensor rows = in_parts(images, [net = *this, s = scope.in_stage(0) / "unet", shapes](const Tensor& part) {
    const Tensor x = standardize(part, net.pixel_statistics, s.precision());
    const std::vector<Tensor> pyramid = u_net(net, s, padded(x, int64_t{1} << net.levels()));
    Tensor joined;
    for (size_t level = 0; level < shapes.size(); ++level) {
      const Shape& shape = shapes[level];
      const Tensor cropped = slice(slice(pyramid.at(level), 1, 0, shape[0]), 2, 0, shape[1]);
      const Tensor row = cropped.reshaped({part.size(0), element_count(shape)});
      joined = joined ? concat(joined, row, 1) : row;
    }
    return joined;
  });

  std::vector<Tensor> pyramid;
  int64_t begin = 0;
  for (const Shape& shape : shapes) {
    pyramid.push_back(
        slice(rows, 1, begin, element_count(shape)).reshaped({images.size(0), shape[0], shape[1], features}));
    begin += element_count(shape);
  }
  return pyramid;
}

}  // namespace tacit
