#include "tests/tiny_moco.h"

#include "models/heads.h"

namespace tacit::testing {
namespace {

OptimizerOptions gentle_descent(const SgdOptions& sgd) {
  return {.nesterov = sgd.nesterov, .rule = [=](const Variable& variable) -> VariableRule {
            if (variable.name.starts_with("fc.")) return {.weight_decay = sgd.weight_decay};
            const bool trained = variable.name.starts_with("layer4.") && variable.role == Variable::Role::weight;
            return {.rate = trained ? 100. : 0., .lars = true};
          }};
}

}  // namespace

TinyResult TinyMoco::run(Backend& backend, Communicator* world) const {
  const Encoder encoder = [&](const Scope& s, const Tensor& pixels) {
    return (mlp_head ? tacit::mlp_head : linear_head)(
        s / "fc", trunk(moco.frozen_statistics ? s.with_frozen_statistics() : s, standardized(s, pixels)), 128);
  };
  State state(backend);
  Moco method(state, encoder, precision, moco, moco.frozen_statistics ? Moco::Descent(gentle_descent(sgd)) : sgd);
  const auto trace = [&](const std::vector<Tensor>& images, const Tensor& step_rate) -> TinyStep {
    const MocoStep step = method.step(images[0], images[1], step_rate);
    return {step.loss, {{"accuracy", step.accuracy}, {"weight_decay", step.update.weight_decay}}, step.update};
  };
  TinySteps tiny{views(), steps, rate, loss_scale, program, moco.frozen_statistics};
  tiny.kink_margin = kink_margin;
  return tiny.run(backend, world, state, trace);
}

}  // namespace tacit::testing
