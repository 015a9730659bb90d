#include "tests/support/tiny_moco.h"

#include "engine/ops.h"
#include "models/heads.h"

namespace tacit::testing {
namespace {

RuleOf gentle_rule(double weight_decay) {
  return [=](const Variable& variable) -> VariableRule {
    if (variable.name.starts_with("fc.")) return {.weight_decay = weight_decay};
    const bool trained = variable.name.starts_with("layer4.") && variable.role == Variable::Role::weight;
    return {.rate = trained ? 100. : 0., .lars = true};
  };
}

}  // namespace

TinyResult TinyMoco::run(Backend& backend, Communicator* world) const {
  const Head head = mlp_head ? tacit::mlp_head(trunk.feature_width(), 128) : linear_head(128);
  const Encoder encoder = [&](const Scope& s, const Tensor& pixels) {
    return head(s, trunk(moco.frozen_statistics ? s.with_frozen_statistics() : s, standardized(s, pixels)));
  };
  State state(backend);
  const Parameters query(state, "encoder", precision), key = query.ema(state, "key_encoder");
  const Optimizer optimizer(
      state, query,
      {.nesterov = nesterov, .rule = moco.frozen_statistics ? gentle_rule(weight_decay) : decay_all(weight_decay)},
      key);
  const Moco method(state, encoder, query, key, moco);
  const auto trace = [&](const std::vector<Tensor>& images, const Tensor& step_rate) -> TinyStep {
    const auto [loss, accuracy, keys] = method.loss(images[0], images[1]);
    const Update update = optimizer.minimize(loss, {step_rate, {}, full(loss.graph(), {}, 1 - key_momentum)});
    method.enqueue(keys, update.applied);
    return {loss, {{"accuracy", accuracy}, {"weight_decay", update.weight_decay}}, update};
  };
  TinySteps tiny{views(), steps, rate, loss_scale, program, moco.frozen_statistics};
  tiny.kink_margin = kink_margin;
  return tiny.run(backend, world, state, trace);
}

}  // namespace tacit::testing
