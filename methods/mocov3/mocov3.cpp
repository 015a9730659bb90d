// MoCo v3 (Chen, Xie and He 2021), with its recipes for a ResNet and for a ViT on ImageNet, and one for thumbnails.
#include <fmt/core.h>

#include <cmath>

#include "methods/common/momentum_training.h"
#include "methods/common/views.h"
#include "methods/method.h"
#include "models/vit.h"
#include "objectives/moco_v3.h"

namespace tacit {
namespace {

struct MocoV3Learner final : KnnLearner {
  MocoV3Learner(State& state, DType precision, const SelfSupervised& task, double temperature)
      : KnnLearner(state, precision, task), temperature(temperature) {}

  TracedStep trace_step(StepInputs& inputs, const Tensor& rate) override {
    const Model& model = task().model;
    if (const auto vit = Vit::named(model.arch, model.trunk_options())) {
      vit->declare_sine_positions(Scope(rate.graph(), student().parameters(), {}));
    }
    const CrossedViews views = crossed_views({model.encoder(), model.predictor}, student().parameters(),
                                             student().teacher(), task().bn_groups, inputs.views());
    const auto [loss, accuracy] = moco_v3_loss(views, temperature);
    return {{{"loss", loss}, {"accuracy", 100 * accuracy}, {variety_metric, views.target_variety()}},
            minimize(loss, inputs, rate)};
  }

  double temperature;
};

MomentumDefaults moco_v3_defaults(const DataKind& kind, const Model& model) {
  if (kind.photos && model.is_transformer()) {
    return {.descent = {.optimizer = "adamw", .weight_decay = 0.1, .clip_norm = 0},
            .rate = 1.5e-4,
            .epochs = 300,
            .warmup_share = 40. / 300};
  }
  if (kind.photos) return {.descent = {"lars", 1e-6}, .rate = 0.6};
  return {.descent = {"adamw"}, .rate = model.is_transformer() ? 5e-4 : 3e-3};
}

// The paper traces a ViT's sudden dips to its first layer, and so leaves that as it was drawn.
RuleOf with_fixed_embedding(RuleOf rule) {
  return [rule = std::move(rule)](const Variable& variable) {
    const bool fixed = variable.name.starts_with("patch_embed.") || variable.name == "pos_embed";
    return fixed ? VariableRule{.rate = 0} : rule(variable);
  };
}

Recipe resolve_moco_v3(Settings& settings, const Splits& data, Ranks ranks) {
  const DataKind kind = resolve_data_kind(settings, data.train.get());
  SelfSupervised task{data, Model::resolve(settings, kind.model)};
  Model& model = task.model;
  const bool vit = model.is_transformer(), published_resnet = kind.photos && !vit && !adapts_gently(settings);
  const int64_t hidden = resolve_head_width(settings, model, kind.photos ? 4096 : 0);
  model.head = normalised_mlp("projector",
                              {hidden, 256, /*hidden_layers=*/vit ? 2 : 1, /*biased=*/false, /*standardised=*/true});
  model.predictor = normalised_mlp("predictor", {.hidden = hidden, .width = 256, .biased = false, .standardised = vit});
  const RandomCrop crop = resolve_crop(settings, kind.photos && vit ? 0.08 : 0.2);
  for (const ViewRole role : {ViewRole::first, ViewRole::second}) {
    task.views.push_back(byol_view(kind, model, role, model.image_size, crop));
  }

  const double temperature = settings.real("temperature", published_resnet ? 1 : 0.2);
  const auto summary = resolve_momentum_training(task, settings, ranks, kind, moco_v3_defaults(kind, model),
                                                 fmt::format("mocov3  temperature {:g}, ", temperature));
  if (vit && !adapts_gently(settings)) task.descent.optimizer.rule = with_fixed_embedding(task.descent.optimizer.rule);
  return task.recipe(summary, {4 * temperature * std::log(task.batch)}, [=](State& state, DType precision) {
    return std::make_unique<MocoV3Learner>(state, precision, task, temperature);
  });
}

}  // namespace

Method mocov3_method() {
  const SettingSpecs own{{"temperature", SettingSpec::Type::real, SettingSpec::Role::result,
                          "Divides the cosines; default: 1 for a ResNet on photographs, and otherwise 0.2", 1e-4},
                         head_width_setting()};
  Method method{{"mocov3", momentum_settings(own), resolve_moco_v3}};
  method.summary = "Learn features without labels, by momentum contrast within each batch";
  method.examples =
      "  tacit mocov3 --data photos/ --arch vit_small_patch16\n"
      "  tacit mocov3 --data cifar-10-batches-bin --width 0.25 --epochs 10";
  return method;
}

}  // namespace tacit
