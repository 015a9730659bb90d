#include "tests/support/tiny_identity.h"

#include "engine/recompute.h"
#include "models/heads.h"

namespace tacit::testing {

TinyIdentity TinyIdentity::with_every_loss() const {
  using enum IdentityLoss;
  TinyIdentity tiny = *this;
  tiny.identity.losses = {{arcface, 0.5}, {softmax, 1},  {sphereface, 0.25}, {cosface, 0.125},
                          {focal, 0.75},  {centre, 1.5}, {triplet, 2}};
  tiny.identity.dropout = 0.25;
  tiny.rates.trunk = 0.5;
  tiny.rates.embedding = 2;
  tiny.rates.classifier = 3;
  return tiny;
}

TinyIdentity TinyIdentity::with_sphere_net() const {
  TinyIdentity tiny = *this;
  tiny.trunk = trunk_named("spherenet20", {0.0625});
  tiny.embedding = 0;
  tiny.view.side = 38;
  tiny.view.width = 19;
  return tiny;
}

TinyResult TinyIdentity::run(Backend& backend, Communicator* world) const {
  const Encoder encoder = [&](const Scope& s, const Tensor& pixels) {
    const Tensor features = in_parts(pixels, [s, this](const Tensor& part) { return trunk(s, standardized(s, part)); });
    return embedding == 0 ? features : embedding_head(embedding)(s, features);
  };
  State state(backend);
  const Parameters parameters(state, "encoder", precision);
  OptimizerOptions with_rule = optimizer;
  with_rule.rule = rates;
  const Optimizer descent(state, parameters, with_rule);
  const Identity method(state, encoder, parameters, identity);
  TinySteps tiny{views(), steps, rate, loss_scale, program, false, saving};
  tiny.kink_margin = kink_margin;

  const auto trace = [&](const std::vector<Tensor>& images, const Tensor& step_rate) {
    Graph& graph = step_rate.graph();
    const PerStep per_step = tiny.inputs_of(graph);
    const int64_t rows = images[0].size(0), first = graph.ranks().rank * rows;
    const Tensor labels = per_step(DType::i32, {rows}, [=, this](int64_t step, Array& values) {
      std::vector<int32_t> own;
      for (int64_t row = first; row < first + rows; ++row) {
        own.push_back(static_cast<int32_t>((row % 5 * 3 + (row + 1) / view.batch + step) % identity.classes));
      }
      values = Array::of({rows}, own);
    });
    const auto [metrics, move_centres] = method.losses(images[0], labels, per_step);
    const Update update = descent.minimize(metrics[0].second, {step_rate});
    move_centres(update.applied);
    TinyStep result{metrics[0].second, {metrics.begin() + 1, metrics.end()}, update};
    result.metrics["weight_decay"] = update.weight_decay;
    return result;
  };
  return tiny.run(backend, world, state, trace);
}

}  // namespace tacit::testing
