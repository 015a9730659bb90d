#include "engine/layers.h"

#include <algorithm>
#include <cmath>

namespace tacit {
namespace {

Initializer by_fan_in(int64_t inputs) { return Initializer::uniform(1 / std::sqrt(static_cast<double>(inputs))); }

Initializer start_of(const ConvOptions& options, const Tensor& x) {
  const int64_t taps = int64_t{options.size} * options.size;
  return options.bias ? by_fan_in(taps * x.size(-1))
                      : Initializer::normal(std::sqrt(2. / static_cast<double>(taps * options.channels)));
}

Tensor filtered(const Scope& scope, const Tensor& x, const ConvOptions& options) {
  const Shape shape{options.channels, options.size, options.size, x.size(-1)};
  return conv2d(x, scope.weight("weight", shape, options.start.value_or(start_of(options, x))), options.stride);
}

Tensor conv_bias(const Scope& scope, const Tensor& x, const ConvOptions& options) {
  const Tensor bias = scope.parameter("bias", {options.channels}, start_of(options, x));
  return scope.mode().batch_statistics() ? stop_gradient(bias) : bias;
}

Tensor running_mean(const Scope& scope, int64_t channels) {
  return scope.statistic("running_mean", {channels}, Initializer::constant(0));
}

}  // namespace

int64_t scaled_channels(int64_t channels, double width) {
  return std::max<int64_t>(1, std::llround(static_cast<double>(channels) * width));
}

Initializer glorot(int64_t fan_in, int64_t fan_out) {
  return Initializer::uniform(std::sqrt(6 / static_cast<double>(fan_in + fan_out)));
}

Tensor conv(const Scope& scope, const Tensor& x, const ConvOptions& options, const Tensor& residual) {
  const Tensor y = filtered(scope, x, options);
  if (options.bias) return add_bias(y, conv_bias(scope, x, options), {.residual = residual});
  return residual ? y + residual : y;
}

Tensor batch_norm(const Scope& scope, const Tensor& x, const NormOptions& options) {
  const Shape channels{x.size(-1)};
  const Mode& mode = scope.mode();
  const auto trained_from = [&](const char* name, double start) {
    return options.affine ? scope.parameter(name, channels, Initializer::constant(start), Variable::Role::norm)
                          : full(x.graph(), channels, start);
  };
  BatchNormArgs args{.gamma = trained_from("weight", 1),
                     .beta = trained_from("bias", 0),
                     .running_mean = running_mean(scope, x.size(-1)),
                     .running_var = scope.statistic("running_var", channels, Initializer::constant(1)),
                     .residual = options.residual,
                     .relu = options.relu,
                     .groups = mode.bn_groups,
                     .frozen = !mode.batch_statistics(),
                     .momentum = options.momentum};
  if (!args.frozen && !mode.tracks_statistics()) args.running_mean = args.running_var = {};
  return batch_norm(x, args);
}

Tensor conv_norm(const Scope& conv_scope, const Scope& norm_scope, const Tensor& x, const ConvOptions& conv_options,
                 const NormOptions& norm_options) {
  const Mode& mode = conv_scope.mode();
  if (mode.folded) {
    const Tensor y = filtered(conv_scope, x, conv_options);
    return add_bias(y, norm_scope.parameter("bias", {conv_options.channels}, {}),
                    {norm_options.residual, norm_options.relu ? Activation::relu : Activation::none});
  }
  if (!conv_options.bias || !mode.batch_statistics()) {
    return batch_norm(norm_scope, conv(conv_scope, x, conv_options), norm_options);
  }

  // The batch's mean cancels the bias, which saves a pass over the activations. Only the running mean must show it.
  Tensor y = filtered(conv_scope, x, conv_options);
  const Tensor bias = conv_bias(conv_scope, x, conv_options);
  y = batch_norm(norm_scope, y, norm_options);
  const Tensor mean = running_mean(norm_scope, conv_options.channels);
  const Graph::Pass& pass = x.graph().pass;
  if (mean && mode.tracks_statistics() && !pass.repeated && pass.part == pass.parts - 1) {
    assign(mean, mean + norm_options.momentum * bias);
  }
  return y;
}

Tensor linear(const Scope& scope, const Tensor& x, int64_t features, const LinearOptions& options) {
  const Shape shape{features, x.size(-1)};
  const Initializer start = options.weight.value_or(by_fan_in(x.size(-1)));
  const Tensor weight = options.fp32 ? scope.parameter("weight", shape, start, Variable::Role::weight)
                                     : scope.weight("weight", shape, start);
  const Tensor y = matmul(cast(x, weight.dtype()), weight, {.b = true});
  return options.biased ? y + scope.parameter("bias", {features}, options.bias.value_or(by_fan_in(x.size(-1)))) : y;
}

Tensor layer_norm(const Scope& scope, const Tensor& x, double epsilon, DType dtype) {
  const Tensor gamma = scope.parameter("weight", {x.size(-1)}, Initializer::constant(1), Variable::Role::norm);
  const Tensor beta = scope.parameter("bias", {x.size(-1)}, Initializer::constant(0), Variable::Role::norm);
  return layer_norm(x, gamma, beta, epsilon, dtype);
}

Projection token_linear(const Scope& scope, const Tensor& x, int64_t features) {
  return {project(x, scope.weight("weight", {features, x.size(-1)}, Initializer::normal(0.02))),
          scope.parameter("bias", {features}, Initializer::constant(0))};
}

}  // namespace tacit
