#include "tests/support/tiny_simclr.h"

#include "models/heads.h"
#include "models/resnet.h"
#include "objectives/neighbours.h"
#include "objectives/simclr.h"

namespace tacit::testing {

TinyResult TinySimclr::run(Backend& backend, Communicator* world) const {
  const ResNet trunk{.blocks = {1, 1, 1, 1}, .bottleneck = false, .width = 0.125, .small_stem = true};
  const Head head = hidden_layer(trunk.feature_width()).then({{{HeadLayer::Kind::linear, "fc.fc2", 16}}});
  const EmbeddingNetwork network{
      [&](const Scope& s, const Tensor& pixels) { return head(s, trunk(s, standardized(s, pixels))); }};
  State state(backend);
  const Parameters parameters(state, "encoder", precision);
  const Optimizer descent(state, parameters, optimizer,
                          scheduled ? std::optional(parameters.ema(state, "teacher")) : std::nullopt);
  TinySteps tiny{views(), steps, rate, loss_scale, program};
  tiny.kink_margin = kink_margin;
  return tiny.run(backend, world, state, [&](const std::vector<Tensor>& images, const Tensor& step_rate) -> TinyStep {
    Graph& graph = step_rate.graph();
    const auto per_step = [&](double (*value)(double step)) {
      if (!scheduled) return Tensor();
      tiny.per_step.push_back({Array(DType::f64, {}), [value](int64_t step, Array& values) {
                                 values = Array::of<double>({}, {value(static_cast<double>(step))});
                               }});
      return graph.input(DType::f32, {});
    };
    const Scheduled schedules{step_rate, per_step([](double t) { return t + 1; }),
                              per_step([](double t) { return 1 / (t + 2); })};
    const auto [loss, accuracy] =
        simclr_loss(network(Scope(graph, parameters, {.bn_groups = bn_groups}), images).z, 0.2, view_count);
    return {loss, {{"accuracy", accuracy}}, descent.minimize(loss, schedules)};
  });
}

}  // namespace tacit::testing
