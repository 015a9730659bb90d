// SimCLR (Chen et al. 2020), with its published recipe for photographs and one for thumbnails.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/error.h"
#include "methods/common/adaptation.h"
#include "methods/common/batch.h"
#include "methods/common/data_kind.h"
#include "methods/common/self_supervised.h"
#include "methods/common/transformer_defaults.h"
#include "methods/common/views.h"
#include "methods/method.h"
#include "methods/simclr/plan.h"
#include "objectives/neighbours.h"
#include "objectives/simclr.h"

namespace tacit {
namespace {

struct SimclrLearner final : KnnLearner {
  SimclrLearner(State& state, DType precision, const SelfSupervised& task, double temperature)
      : KnnLearner(state, precision, task), temperature(temperature) {}

  TracedStep trace_step(StepInputs& inputs, const Tensor& rate) override {
    const Scope scope(rate.graph(), student().parameters(), {.bn_groups = task().bn_groups});
    const Tensor projections = EmbeddingNetwork{task().model.encoder()}(scope, inputs.views()).z;
    const auto [loss, accuracy] = simclr_loss(projections, temperature, std::ssize(inputs.views()));
    return {{{"loss", loss}, {"accuracy", 100 * accuracy}}, minimize(loss, inputs, rate)};
  }

  double temperature;
};

Recipe resolve_simclr(Settings& settings, const Splits& data, Ranks ranks) {
  require_scorable_val(settings, data);
  const Dataset* images = data.train.get();
  const DataKind kind = resolve_data_kind(settings, images);
  const bool gentle = adapts_gently(settings), published = kind.photos && !gentle;
  SelfSupervised task{data, Model::resolve(settings, kind.model)};
  const HeadLayer output{HeadLayer::Kind::linear, "fc.fc2", 128};
  task.model.head = hidden_layer(settings.integer("head-width", task.model.feature_width())).then({{output}});
  ViewRecipe view = gentle ? gentle_view(task.model.image_size) : kind.view(task.model.image_size);
  view.crop = resolve_crop(settings, std::get<RandomCrop>(view.crop).min_area);
  const int64_t views = settings.integer("views", 2);
  task.views.assign(views, view);
  task.view_scales = resolve_view_scales(settings, task.model);
  task.batch =
      resolve_batch(settings, gentle ? gentle_batch(images, 256) : 256, images, ranks, batch_limit(task.model, views));
  if (task.batch < 2) throw InputError("--batch is 1, which leaves a view no others to be told from. Raise it.");
  task.bn_groups = resolve_bn_groups(settings, task.batch, 0);  // One group, as groups give away which rows are pairs.
  task.descent = resolve_descent(settings, task.model, {published ? "lars" : "sgd"});

  const int64_t epochs = settings.integer("epochs", gentle ? 50 : 100);
  task.schedule = {.decay = RateSchedule::Decay::cosine_after_warmup,
                   .peak = settings.real("lr", usual_rate(settings, task.model,
                                                          gentle && !task.model.is_transformer() ? 128 : task.batch)),
                   .epochs = epochs,
                   .steps_per_epoch = task.steps_per_epoch(),
                   .warmup_epochs = std::min(static_cast<double>(epochs) / 10, 10.)};
  const Adaptation adaptation(settings, task.model, images, task.schedule, task.batch, 2);
  task.descent.optimizer = adaptation.applied_to(task.descent.optimizer);

  const double temperature = settings.real("temperature", published ? 0.1 : 0.2);
  std::vector<std::string> summary{
      "model   " + task.model.description(),
      fmt::format("simclr  {} views, temperature {:g}, {}", views, temperature, task.in_words(settings))};
  adaptation.describe(summary);
  const Chance chance{std::log(views * (task.batch - 1) + 1)};
  return task.recipe(summary, chance, [task, temperature](State& state, DType precision) {
    return std::make_unique<SimclrLearner>(state, precision, task, temperature);
  });
}

}  // namespace

Method simclr_method() {
  const SettingSpecs own{
      data_kind_setting(),
      {"temperature", SettingSpec::Type::real, SettingSpec::Role::result,
       "Divides the cosines; default: 0.1 for imagenet, and otherwise 0.2", 1e-4},
      {"views", SettingSpec::Type::integer, SettingSpec::Role::result, "Of each image in a step (2)", 2, 16},
      head_width_setting()};
  const SettingSpecs specs =
      joined({own, view_settings(), optimizer_settings(), adaptation_settings(), model_settings()});
  Method method{{"simclr", specs, resolve_simclr}};
  method.summary = "Learn features without labels, by telling each image's views from the rest of the batch";
  method.examples =
      "  tacit simclr --data photos/\n  tacit simclr --data cifar-10-batches-bin --width 0.25 --epochs 10";
  method.plan = plan_simclr;
  return method;
}

}  // namespace tacit
