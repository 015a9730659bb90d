#include "weights/frozen_encoder.h"

#include <fmt/core.h>

#include <cmath>

#include "engine/error.h"

namespace tacit {
namespace {

// "layer1.0.bn1.bias" gives "encoder.layer1.0.bn1.".
std::string layer_of(const Variable& variable) {
  return "encoder." + variable.name.substr(0, variable.name.rfind('.') + 1);
}

// norm(conv(x) + b) = conv'(x) + b', with s = gamma / deviation, filters' = s filters and b' = beta + s (b - mean).
void fold(const NamedArrays& weights, const std::string& conv, const std::string& norm, NamedArrays& folded) {
  const auto filters = folded.find(conv + "weight");
  if (filters == folded.end() || filters->second.shape.size() != 4) return;  // For State::write to name.
  const int64_t channels = filters->second.shape[0];
  const auto vector = [&](const std::string& name) {
    if (weights.contains(name) && weights.at(name).shape == Shape{channels}) return weights.at(name).values<double>();
    throw InputError(fmt::format("the weights have no {} of shape [{}]", name, channels));
  };
  const auto gamma = vector(norm + "weight"), beta = vector(norm + "bias");
  const auto mean = vector(norm + "running_mean"), variance = vector(norm + "running_var");
  const auto conv_bias = weights.contains(conv + "bias") ? vector(conv + "bias") : std::vector<double>(channels);

  std::vector<float> scaled = filters->second.values<float>(), bias(channels);
  for (int64_t c = 0; c < channels; ++c) {
    const double scale = gamma[c] / std::sqrt(variance[c] + BatchNormArgs().epsilon);
    const int64_t taps = std::ssize(scaled) / channels;
    for (float& tap : std::span(scaled).subspan(c * taps, taps)) tap = static_cast<float>(tap * scale);
    bias[c] = static_cast<float>(beta[c] + scale * (conv_bias[c] - mean[c]));
  }
  filters->second = Array::of(filters->second.shape, scaled);
  folded[norm + "bias"] = Array::of({channels}, bias);
}

}  // namespace

NamedArrays folded_weights(const Parameters& parameters, const NamedArrays& weights) {
  NamedArrays folded;
  for (const VariableGroup* group : {parameters.weights, parameters.statistics}) {
    for (const Variable& variable : group->variables()) {
      if (const auto found = weights.find("encoder." + variable.name); found != weights.end()) folded.insert(*found);
    }
  }
  // A layer's own bias follows its weight. A folded norm's follows the filters of another layer.
  std::string previous;
  for (const Variable& variable : parameters.weights->variables()) {
    const std::string layer = layer_of(variable);
    if (variable.name.ends_with(".bias") && layer != previous) fold(weights, previous, layer, folded);
    previous = layer;
  }
  return folded;
}

FrozenEncoder::FrozenEncoder(Backend& backend, DType precision, Model model, Head head, const NamedArrays& weights,
                             Tokens tokens)
    : model_(std::move(model)),
      head_(std::move(head)),
      tokens_(tokens),
      state_(std::make_shared<State>(backend)),
      parameters_(*state_, "encoder", precision) {
  Graph declares;
  const Tensor one = (*this)(model_.input(declares, 1));
  shape_.assign(one.shape().begin() + 1, one.shape().end());
  state_->write(folded_weights(parameters_, weights));
  state_->freeze();
}

Tensor FrozenEncoder::operator()(const Tensor& images) const {
  const Scope scope(images.graph(), parameters_, {.training = false, .folded = true});
  return tokens_ == Tokens::patches ? model_.patches(scope, images) : after_trunk(model_.features(scope, images));
}

FrozenEncoder FrozenEncoder::without_head() const {
  FrozenEncoder trunk = *this;
  trunk.head_ = {};
  trunk.tokens_ = Tokens::pooled;
  trunk.shape_ = {model_.feature_width()};
  return trunk;
}

Tensor FrozenEncoder::after_trunk(const Tensor& features) const {
  return head_(Scope(features.graph(), parameters_, {.training = false, .folded = true}), features);
}

}  // namespace tacit
