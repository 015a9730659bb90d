#include "methods/dense/pixel_encoder.h"

#include <fmt/core.h>

#include "engine/error.h"
#include "run/view_source.h"

namespace tacit {

PixelEncoder::PixelEncoder(const Session& session, const ModelSpec& model, const NamedArrays& weights)
    : session_(session),
      net_{.widths = model.widths, .pixel_statistics = model.pixel_statistics},
      format_(model.pixels),
      state_(*session.backend),
      parameters_(state_, "encoder", session.precision) {
  if (net_.levels() < 1 || net_.levels() > 12) throw InputError("the weights describe no dense network.");
  Graph declares;
  trace(declares, {1, 1});
  state_.write(weights);
}

Tensor PixelEncoder::trace(Graph& graph, ImageSize size) const {
  return net_(Scope(graph, parameters_, {.training = false}), input_of_views(graph, 1, size, format_))[0];
}

std::vector<float> PixelEncoder::operator()(const PairSide& image, ImageSize size) {
  if (!program_ || size != size_) {
    program_.reset();
    Graph& graph = graph_.emplace();
    Program program(graph, {trace(graph, size)}, *session_.backend, session_.program);
    if (program.bytes() > session_.backend->free_bytes()) {
      throw OutOfMemory(fmt::format("an image of {} needs {} MiB, which the device does not have. Shrink it.",
                                    to_string(size), program.bytes() >> 20));
    }
    program_.emplace(std::move(program));
    size_ = size;
  }
  return program_->run({format_.is_picture() ? Feed(std::span(image.rgb)) : Feed(std::span(image.levels))})[0]
      .values<float>();
}

}  // namespace tacit
