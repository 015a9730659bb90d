#include "tests/tiny_paws.h"

#include "engine/recompute.h"
#include "models/heads.h"

namespace tacit::testing {
namespace {

TinyStep with_optimizer_metrics(TinyStep step, const OptimizerUpdate& update) {
  step.metrics.insert(
      {{"trust_mean", update.trust_mean}, {"trust_min", update.trust_min}, {"trust_max", update.trust_max}});
  step.update = update;
  return step;
}

TinyStep trace_suncet(const Suncet& method, const TinyPaws& tiny, const std::vector<Tensor>& views,
                      const Tensor& rate) {
  const auto unlabelled = views.begin() + tiny.support_views;
  const Tensor weight = tiny.supervised_weight == 1 ? Tensor() : full(rate.graph(), {}, tiny.supervised_weight);
  const SuncetStep step = method.step({{views.begin(), unlabelled}, {unlabelled, views.end()}, weight}, rate);
  return with_optimizer_metrics(
      {step.loss, {{"supervised", step.supervised}, {"contrastive", step.contrastive}, {"accuracy", step.accuracy}}},
      step.update);
}

TinyStep trace_paws(const Paws& method, const TinyPaws& tiny, const std::vector<Tensor>& views, const Tensor& rate) {
  const auto unlabelled = views.begin() + tiny.support_views;
  const Tensor prior =
      tiny.prior.empty() ? Tensor() : rate.graph().constant(Array::of({std::ssize(tiny.prior)}, tiny.prior));
  const PawsStep step = method.step({{views.begin(), unlabelled}, {unlabelled, views.end()}, prior}, rate);
  return with_optimizer_metrics(
      {step.loss, {{"cross_entropy", step.cross_entropy}, {"me_max", step.me_max}, {"confidence", step.confidence}}},
      step.update);
}

}  // namespace

std::vector<TinyView> TinyPaws::views() const {
  std::vector<TinyView> all(support_views, {supports, side, 1});
  if (batch > 0) all.insert(all.end(), 2, {batch, side});
  if (!suncet) all.insert(all.end(), small_views, {batch, small_side});
  return all;
}

TinyResult TinyPaws::run(Backend& backend, Communicator* world) const {
  EmbeddingNetwork network{[&](const Scope& s, const Tensor& pixels) {
    const Stage features = [s, this](const Tensor& part) { return trunk(s, standardized(s, part)); };
    return projection_head(s / "fc", in_parts(pixels, features), 24);
  }};
  if (prediction_head) {
    network.predictor = [](const Scope& s, const Tensor& h) { return tacit::prediction_head(s / "pred", h); };
  }
  State state(backend);
  const auto trace = [&](const std::vector<Tensor>& images, const Tensor& step_rate) {
    const OptimizerOptions optimizer = suncet_optimizer(sgd, paws.parity);
    TinyStep step = suncet ? trace_suncet({state, network, precision, *suncet, optimizer}, *this, images, step_rate)
                           : trace_paws({state, network, precision, paws, optimizer}, *this, images, step_rate);
    const Bank& gradient = *state.find("gradient");
    const Bank& last = state.mirror(gradient, "last_gradient", DType::f32, Bank::Role::accumulator);
    assign(step_rate.graph().flat(last), step_rate.graph().flat(gradient), step.update.applied);
    return step;
  };
  return TinySteps{views(), steps, rate, loss_scale, program, true, saving, seed, kink_margin}.run(backend, world,
                                                                                                   state, trace);
}

}  // namespace tacit::testing
