#include "tests/tiny_identity.h"

#include "engine/recompute.h"
#include "models/heads.h"

namespace tacit::testing {

TinyIdentity TinyIdentity::with_every_loss() const {
  using enum IdentityLoss;
  TinyIdentity tiny = *this;
  tiny.identity.losses = {{arcface, 0.5}, {softmax, 1},  {sphereface, 0.25}, {cosface, 0.125},
                          {focal, 0.75},  {centre, 1.5}, {triplet, 2}};
  tiny.identity.dropout = 0.25;
  tiny.identity.trunk_rate = 0.5;
  tiny.identity.embedding_rate = 2;
  tiny.identity.classifier_rate = 3;
  return tiny;
}

TinyIdentity TinyIdentity::with_sphere_net() const {
  TinyIdentity tiny = *this;
  tiny.trunk = Trunk::named("spherenet20", 0.0625);
  tiny.view.side = 38;
  tiny.view.width = 19;
  return tiny;
}

TinyResult TinyIdentity::run(Backend& backend, Communicator* world) const {
  const Encoder encoder = [&](const Scope& s, const Tensor& pixels) {
    const Tensor features = in_parts(pixels, [s, this](const Tensor& part) { return trunk(s, standardized(s, part)); });
    return std::holds_alternative<SphereNet>(trunk.network) ? features
                                                            : embedding_head(s / "embedding", features, embedding);
  };
  State state(backend);
  Identity method(state, encoder, precision, identity, optimizer);
  TinySteps tiny{views(), steps, rate, loss_scale, program, false, saving};
  tiny.kink_margin = kink_margin;

  const auto trace = [&](const std::vector<Tensor>& images, const Tensor& step_rate) {
    Graph& graph = step_rate.graph();
    const PerStep per_step = [&](DType dtype, const Shape& shape, const auto& fill) {
      tiny.per_step.push_back({Array(dtype, shape), fill});
      return graph.input(dtype, shape);
    };
    const int64_t rows = images[0].size(0), first = graph.ranks().rank * rows;
    const Tensor labels = per_step(DType::i32, {rows}, [=, this](int64_t step, Array& values) {
      std::vector<int32_t> own;
      for (int64_t row = first; row < first + rows; ++row) {
        own.push_back(static_cast<int32_t>((row % 5 * 3 + (row + 1) / view.batch + step) % identity.classes));
      }
      values = Array::of({rows}, own);
    });
    const IdentityStep step = method.step(images[0], labels, step_rate, per_step);
    TinyStep result{step.metrics[0].second, {step.metrics.begin() + 1, step.metrics.end()}, step.update};
    result.metrics["weight_decay"] = step.update.weight_decay;
    return result;
  };
  return tiny.run(backend, world, state, trace);
}

}  // namespace tacit::testing
