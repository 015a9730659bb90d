#include "methods/dense/pixel_encoder.h"

#include <fmt/core.h>

#include "engine/error.h"
#include "models/geo_feature_net.h"
#include "models/local_feature_net.h"
#include "run/view_source.h"

namespace tacit {

bool is_local_network(const ModelSpec& model) { return model.arch == LocalFeatureNet::name; }

PyramidEncoder pixel_network(const ModelSpec& model) {
  if (!is_local_network(model))
    return GeoFeatureNet{.widths = model.widths, .pixel_statistics = model.pixel_statistics};
  return [net = LocalFeatureNet{model.widths, model.pixel_statistics}](const Scope& scope, const Tensor& images, int) {
    return std::vector{net(scope, images)};
  };
}

ImageProgram::ImageProgram(const Session& session, ImageSize size, const PixelFormat& format,
                           const std::function<Tensor(const Tensor&)>& network)
    : program_(graph_, {network(input_of_views(graph_, 1, size, format))}, *session.backend, session.program) {
  if (program_.bytes() > session.backend->free_bytes()) {
    throw OutOfMemory(fmt::format("an image of {} needs {} MiB, which the device does not have. Shrink it.",
                                  to_string(size), program_.bytes() >> 20));
  }
}

std::vector<float> ImageProgram::operator()(const PairSide& image) {
  return program_.run({image.levels.empty() ? Feed(std::span(image.rgb)) : Feed(std::span(image.levels))})[0]
      .values<float>();
}

PixelEncoder::PixelEncoder(const Session& session, const ModelSpec& model, const NamedArrays& weights)
    : session_(session), model_(model), state_(*session.backend), parameters_(state_, "encoder", session.precision) {
  if (model.widths.size() < 2 || model.widths.size() > 13) throw InputError("the weights describe no dense network.");
  Graph declares;
  trace(input_of_views(declares, 1, {1, 1}, model.pixels));
  state_.write(weights);
}

Tensor PixelEncoder::trace(const Tensor& images) const {
  return pixel_network(model_)(Scope(images.graph(), parameters_, {.training = false}), images, 1)[0];
}

std::vector<float> PixelEncoder::operator()(const PairSide& image, ImageSize size) {
  if (!program_ || size != size_) {
    program_.emplace(session_, size, model_.pixels, std::bind_front(&PixelEncoder::trace, this));
    size_ = size;
  }
  return (*program_)(image);
}

}  // namespace tacit
