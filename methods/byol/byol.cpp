// BYOL (Grill et al. 2020), with a recipe for ImageNet and one for thumbnails.
#include "objectives/byol.h"

#include "methods/common/momentum_training.h"
#include "methods/common/views.h"
#include "methods/method.h"

namespace tacit {
namespace {

struct ByolLearner final : KnnLearner {
  using KnnLearner::KnnLearner;

  TracedStep trace_step(StepInputs& inputs, const Tensor& rate) override {
    const CrossedViews views = crossed_views({task().model.encoder(), task().model.predictor}, student().parameters(),
                                             student().teacher(), task().bn_groups, inputs.views());
    const Tensor loss = byol_loss(views);
    return {{{"loss", loss}, {variety_metric, views.target_variety()}}, minimize(loss, inputs, rate)};
  }
};

MomentumDefaults byol_defaults(const DataKind& kind, const Model& model) {
  if (model.is_transformer()) return {.descent = {"adamw"}, .rate = 5e-4};
  if (kind.photos) return {.descent = {"lars", 1e-6}, .rate = 0.45};
  return {.descent = {.optimizer = "lars", .trust = 0.02}, .rate = 0.2};
}

// A predictor that keeps up with its targets holds off a collapse (Tian, Chen and Ganguli 2021).
RuleOf with_fast_predictor(RuleOf rule) {
  return [rule = std::move(rule)](const Variable& variable) {
    VariableRule own = rule(variable);
    if (variable.name.starts_with("predictor.")) own.rate *= 10;
    return own;
  };
}

Recipe resolve_byol(Settings& settings, const Splits& data, Ranks ranks) {
  const DataKind kind = resolve_data_kind(settings, data.train.get());
  SelfSupervised task{data, Model::resolve(settings, kind.model)};
  Model& model = task.model;
  const int64_t hidden = resolve_head_width(settings, model, kind.photos ? 4096 : 0);
  model.head = normalised_mlp("projector", {.hidden = hidden, .width = 256, .standardised = !kind.photos});
  model.predictor = normalised_mlp("predictor", {.hidden = hidden, .width = 256});
  const RandomCrop crop = resolve_crop(settings, kind.photos ? 0.08 : 0.2);
  for (const ViewRole role : {ViewRole::first, ViewRole::second}) {
    task.views.push_back(byol_view(kind, model, role, model.image_size, crop));
  }

  const auto summary = resolve_momentum_training(task, settings, ranks, kind, byol_defaults(kind, model), "byol    ");
  if (!kind.photos) task.descent.optimizer.rule = with_fast_predictor(task.descent.optimizer.rule);
  // Unrelated unit vectors lie a squared distance of 2 apart.
  return task.recipe(summary, {4}, [task](State& state, DType precision) {
    return std::make_unique<ByolLearner>(state, precision, task);
  });
}

// Nothing in the loss forbids one target for all images. The predictor and the slow teacher keep it away.
Explanation explain_byol(const HealthCheck& check, const std::string& metric) {
  Explanation explanation = explain_verdict(check, metric);
  if (check.verdict == Verdict::collapsed) {
    explanation.remedy = "Start again in a new --logdir, with a tenth of the --lr or a --teacher-momentum nearer 1.";
  }
  return explanation;
}

}  // namespace

Method byol_method() {
  Method method{{"byol", momentum_settings({head_width_setting()}), resolve_byol}};
  method.explain = explain_byol;
  method.summary = "Learn features without labels, by predicting a slow teacher's embedding of another view";
  method.examples = "  tacit byol --data photos/\n  tacit byol --data cifar-10-batches-bin --width 0.25 --epochs 10";
  return method;
}

}  // namespace tacit
