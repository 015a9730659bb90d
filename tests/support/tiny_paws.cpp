#include "tests/support/tiny_paws.h"

#include "engine/ops.h"
#include "engine/recompute.h"
#include "methods/paws/lars.h"
#include "models/heads.h"

namespace tacit::testing {
namespace {

TinyStep trace_loss(const TinyPaws& tiny, const EmbeddingNetwork& network, const Parameters& parameters,
                    const std::vector<Tensor>& views) {
  Graph& graph = views.front().graph();
  const std::vector supports(views.begin(), views.begin() + tiny.support_views);
  const std::vector unlabelled(views.begin() + tiny.support_views, views.end());
  if (tiny.suncet) {
    const Tensor weight = tiny.supervised_weight == 1 ? Tensor() : full(graph, {}, tiny.supervised_weight);
    const SuncetLoss of = suncet_loss(network, parameters, *tiny.suncet, {supports, unlabelled, weight});
    return {of.loss, {{"supervised", of.supervised}, {"contrastive", of.contrastive}, {"accuracy", of.accuracy}}};
  }
  const Tensor prior = tiny.prior.empty() ? Tensor() : graph.constant(Array::of({std::ssize(tiny.prior)}, tiny.prior));
  const PawsLoss of = paws_loss(network, parameters, tiny.paws, {supports, unlabelled, prior});
  return {of.loss, {{"cross_entropy", of.cross_entropy}, {"me_max", of.me_max}, {"confidence", of.confidence}}};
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
    const Subnetwork features = [s, this](const Tensor& part) { return trunk(s, standardized(s, part)); };
    return projection_head(trunk.feature_width, 24)(s, in_parts(pixels, features));
  }};
  if (prediction_head) network.predictor = tacit::prediction_head(24);
  State state(backend);
  const Parameters parameters(state, "encoder", precision);
  const Optimizer optimizer(state, parameters, SuncetLars{0.9, 1e-2, nesterov}.options(paws.parity));
  const auto trace = [&](const std::vector<Tensor>& images, const Tensor& step_rate) {
    TinyStep step = trace_loss(*this, network, parameters, images);
    const Update& update = step.update = optimizer.minimize(step.loss, {step_rate});
    step.metrics.insert(
        {{"trust_mean", update.trust_mean}, {"trust_min", update.trust_min}, {"trust_max", update.trust_max}});
    const VariableGroup& gradient = *state.find("gradient");
    const VariableGroup& last = state.mirror(gradient, "last_gradient", DType::f32, VariableGroup::Role::accumulator);
    assign(step_rate.graph().flat(last), step_rate.graph().flat(gradient), step.update.applied);
    return step;
  };
  return TinySteps{views(), steps, rate, loss_scale, program, true, saving, seed, kink_margin}.run(backend, world,
                                                                                                   state, trace);
}

}  // namespace tacit::testing
