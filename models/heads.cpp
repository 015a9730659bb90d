#include "models/heads.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/layers.h"

namespace tacit {
namespace {

HeadLayer linear_layer(const std::string& name, int64_t width, bool relu = false) {
  return {HeadLayer::Kind::linear, name, width, relu};
}

HeadLayer norm_layer(const std::string& name, bool relu) { return {HeadLayer::Kind::batch_norm, name, 0, relu}; }

Tensor through(const HeadLayer& layer, const Scope& s, const Tensor& x) {
  if (layer.kind == HeadLayer::Kind::batch_norm) {
    const Tensor y = batch_norm(s, x, {.relu = layer.relu, .affine = !layer.bare});
    return layer.gelu ? gelu(y) : y;
  }
  LinearOptions options{.fp32 = layer.kind == HeadLayer::Kind::logits, .biased = !layer.bare};
  if (layer.deviation) {
    options.weight = Initializer::normal(*layer.deviation);
    options.bias = Initializer::constant(0);
  }
  const Tensor y = linear(s, x, layer.width, options);
  return layer.relu ? relu(y) : layer.gelu ? gelu(y) : y;
}

struct LinearSize {
  int64_t outputs, inputs;
};

std::optional<LinearSize> size_of_linear(const NamedArrays& tensors, const std::string& layer) {
  const auto found = tensors.find("encoder." + layer + ".weight");
  if (found == tensors.end() || found->second.shape.size() != 2 || found->second.count() == 0) return std::nullopt;
  return LinearSize{found->second.shape[0], found->second.shape[1]};
}

}  // namespace

Tensor Head::operator()(const Scope& network, const Tensor& features) const {
  Tensor x = features;
  for (const HeadLayer& layer : layers) x = through(layer, network / layer.name, x);
  return x;
}

Head Head::then(const Head& next) const {
  Head both = *this;
  both.layers.insert(both.layers.end(), next.layers.begin(), next.layers.end());
  return both;
}

Head linear_head(int64_t width) { return {{linear_layer("fc", width)}}; }

Head mlp_head(int64_t features, int64_t width) {
  return {{linear_layer("fc.0", features, true), linear_layer("fc.2", width)}};
}

Head hidden_layer(int64_t features) { return {{linear_layer("fc.fc1", features), norm_layer("fc.bn1", true)}}; }

Head projection_head(int64_t features, int64_t width) {
  return hidden_layer(features).then(
      {{linear_layer("fc.fc2", features), norm_layer("fc.bn2", true), linear_layer("fc.fc3", width)}});
}

Head prediction_head(int64_t width) {
  return {{norm_layer("pred.bn1", false), linear_layer("pred.fc1", std::max<int64_t>(1, width / 4)),
           norm_layer("pred.bn2", true), linear_layer("pred.fc2", width)}};
}

Head normalised_mlp(const std::string& name, const MlpOptions& options) {
  using enum HeadLayer::Kind;
  Head head;
  for (int i = 1; i <= options.hidden_layers + 1; ++i) {
    const bool last = i > options.hidden_layers;
    head.layers.push_back({.kind = linear,
                           .name = fmt::format("{}.fc{}", name, i),
                           .width = last ? options.width : options.hidden,
                           .bare = !options.biased});
    if (last && !options.standardised) break;
    head.layers.push_back({.kind = batch_norm, .name = fmt::format("{}.bn{}", name, i), .relu = !last, .bare = last});
  }
  return head;
}

Head dino_head(int64_t hidden, int64_t bottleneck, bool normalised) {
  Head head;
  for (const int i : {1, 2}) {
    head.layers.push_back(linear_layer(fmt::format("dino_head.fc{}", i), hidden));
    if (normalised) head.layers.push_back(norm_layer(fmt::format("dino_head.bn{}", i), false));
    head.layers.back().gelu = true;
  }
  head.layers.push_back(linear_layer("dino_head.fc3", bottleneck));
  for (HeadLayer& layer : head.layers) layer.deviation = 0.02;
  return head;
}

Head embedding_head(int64_t width) {
  return {{linear_layer("embedding.fc", width), norm_layer("embedding.bn", false)}};
}

Head classifier_head(int64_t classes, double deviation) {
  return {{{HeadLayer::Kind::logits, "classifier", classes, false, deviation}}};
}

Head projection_among(const NamedArrays& tensors) {
  if (const auto last = size_of_linear(tensors, "fc")) return linear_head(last->outputs);
  if (const auto last = size_of_linear(tensors, "fc.2")) return mlp_head(last->inputs, last->outputs);
  if (const auto last = size_of_linear(tensors, "fc.fc3")) return projection_head(last->inputs, last->outputs);
  return {};
}

Head prediction_among(const NamedArrays& tensors) {
  const auto last = size_of_linear(tensors, "pred.fc2");
  return last ? prediction_head(last->outputs) : Head();
}

}  // namespace tacit
