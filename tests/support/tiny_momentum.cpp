#include "tests/support/tiny_momentum.h"

#include "engine/recompute.h"
#include "methods/common/student.h"
#include "models/resnet.h"
#include "objectives/byol.h"
#include "objectives/dino.h"
#include "objectives/moco_v3.h"
#include "tests/support/tiny_vit.h"

namespace tacit::testing {
namespace {

using enum TinyMomentum::Method;

constexpr Vit momentum_vit{.patch = 4, .dim = 24, .depth = 2, .heads = 3, .mlp_dim = 40, .grid{3, 3}};

Head momentum_head(const TinyMomentum& tiny, const std::string& name) {
  if (tiny.method == dino) return dino_head(32, 16, !tiny.vit);
  if (tiny.method == byol) return normalised_mlp(name, {32, 16});
  const bool projects = name == "projector";
  return normalised_mlp(name, {32, 16, projects && tiny.vit ? 2 : 1, false, projects || tiny.vit});
}

Encoder momentum_encoder(const TinyMomentum& tiny) {
  const ResNet resnet{.blocks = {1, 1, 1, 1}, .bottleneck = false, .width = 0.125, .small_stem = true};
  return [trunk = tiny.vit ? Encoder(momentum_vit) : Encoder(resnet), head = momentum_head(tiny, "projector")](
             const Scope& s, const Tensor& pixels) {
    return head(s, in_parts(pixels, [=](const Tensor& part) { return trunk(s, standardized(s, part)); }));
  };
}

// Its schedules take the step, in place of the run's progress.
Descent momentum_descent(const TinyMomentum& tiny) {
  Descent descent{.optimizer = {.trust = 0.02, .rule = decay_weights(1e-2, true)},
                  .teacher = Teacher{[](double step) { return 1 - 1 / (step + 2); }}};
  if (tiny.vit)
    descent.optimizer = {.kind = OptimizerOptions::Kind::adamw, .epsilon = 1e-3, .rule = decay_weights(0.3)};
  if (tiny.method != dino) return descent;
  descent.teacher->delivered = true;
  descent.optimizer.clip_norm = 0.5;
  descent.optimizer.clip_each = true;
  descent.optimizer.rule = Dino::with_late_prototypes(descent.optimizer.rule);
  descent.late_rate = [](double step) { return step > 0 ? 1. : 0.; };
  return descent;
}

}  // namespace

std::vector<TinyView> TinyMomentum::views() const {
  std::vector<TinyView> views(2, {batch, side});
  if (method == dino) views.insert(views.end(), 2, {batch, 8});
  return views;
}

TinyResult TinyMomentum::run(Backend& backend, Communicator* world) const {
  State state(backend);
  const Student student(state, precision, momentum_descent(*this));
  std::optional<Dino> objective;
  if (method == dino) {
    objective.emplace(state, momentum_encoder(*this), student.parameters(), student.teacher(),
                      DinoOptions{.prototypes = 43,
                                  .sinkhorn = vit,
                                  .bn_groups = bn_groups,
                                  .drop_path = {vit ? 0.4 : 0, 2 * momentum_vit.depth}});
  }
  TinySteps tiny{views(), steps, vit ? 0.003 : 0.02, loss_scale, program, false, saving};
  tiny.kink_margin = kink_margin;
  if (vit) tiny.adjust_start = as_if_trained;

  return tiny.run(backend, world, state, [&](const std::vector<Tensor>& images, const Tensor& rate) -> TinyStep {
    const auto by_step = [&](const ValueSchedule& schedule) {
      tiny.per_step.push_back({Array(DType::f64, {}), [schedule](int64_t step, Array& values) {
                                 values = Array::of<double>({}, {schedule(static_cast<double>(step))});
                               }});
      return rate.graph().input(DType::f32, {});
    };
    if (objective) {
      const Tensor temperature = by_step([](double step) { return 0.05 + 0.01 * step; });
      const DinoLoss result = objective->loss(images, temperature, tiny.inputs_of(rate.graph()));
      const Update update = student.minimize(result.loss, rate, by_step);
      objective->move_centre(result, update.applied);
      return {result.loss, {{"variety", result.target_variety}}, update};
    }
    const CrossedViews crossed = crossed_views({momentum_encoder(*this), momentum_head(*this, "predictor")},
                                               student.parameters(), student.teacher(), bn_groups, images);
    std::map<std::string, Tensor> metrics{{"variety", crossed.target_variety()}};
    const MocoV3Loss result = method == byol ? MocoV3Loss{byol_loss(crossed)} : moco_v3_loss(crossed, 0.2);
    if (result.accuracy) metrics["accuracy"] = result.accuracy;
    return {result.loss, metrics, student.minimize(result.loss, rate, by_step)};
  });
}

}  // namespace tacit::testing
