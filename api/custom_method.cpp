#include "api/custom_method.h"

#include <fmt/core.h>

#include "api/custom_step.h"
#include "api/host.h"
#include "methods/common/batch.h"
#include "methods/common/transformer_defaults.h"
#include "methods/inherit.h"

namespace tacit::v2 {
namespace {

void require_labels(const Dataset& images, int64_t classes) {
  for (int64_t i = 0; i < images.size(); ++i) {
    if (images.label(i) >= 0 && images.label(i) < classes) continue;
    throw InputError(fmt::format("cross_entropy has logits for {} classes, and {} is in none of them. Check --data.",
                                 classes, images.name(i)));
  }
}

class CustomLearner final : public KnnLearner {
 public:
  CustomLearner(State& state, DType precision, const CustomPlan& plan)
      : KnnLearner(state, precision, plan.task), plan_(plan) {}

  TracedStep trace_step(StepInputs& inputs, const tacit::Tensor& rate) override {
    const NamedTensors metrics = trace_custom_loss(plan_, student(), inputs.views(), [&](int64_t classes) {
      if (task().data.train) require_labels(*task().data.train, classes);
      return inputs.labels();
    });
    return {metrics, minimize(metrics.front().second, inputs, rate)};
  }

 private:
  CustomPlan plan_;
};

Recipe custom_recipe(const Method& method, tacit::Settings& settings, const Splits& data, Ranks ranks) {
  const Dataset* images = data.train.get();
  const Model model =
      Model::resolve(settings, {.image_size = images ? image_size_for(*images) : Model::Defaults().image_size});
  const int64_t batch =
      resolve_batch(settings, 256, images, ranks, batch_limit(model, std::max<int64_t>(std::ssize(method.views), 1)));
  CustomPlan plan(method, settings, model, batch);
  SelfSupervised& task = plan.task;
  task.data = data;
  task.views = recipes_from(method.views, task.model.image_size);
  task.schedule = {.decay = RateSchedule::Decay::cosine,
                   .peak = settings.real("lr", usual_rate(settings, model, batch)),
                   .epochs = settings.integer("epochs", 100),
                   .steps_per_epoch = task.steps_per_epoch()};
  if (model.is_transformer()) {
    task.schedule.decay = RateSchedule::Decay::cosine_after_warmup;
    task.schedule.warmup_epochs = adamw_warmup_epochs(task.schedule.epochs);
  }
  return task.recipe(
      {"model   " + task.model.description(), fmt::format("{:7} {}", method.name, task.in_words(settings))},
      {method.chance_loss ? method.chance_loss(batch) : 0},
      [plan](State& state, DType precision) { return std::make_unique<CustomLearner>(state, precision, plan); });
}

}  // namespace

tacit::Method whole_method(const Method& method) {
  tacit::Method whole{{std::string(custom_method_prefix) + method.name, custom_settings(method),
                       [method](tacit::Settings& settings, const Splits& data, Ranks ranks) {
                         return custom_recipe(method, settings, data, ranks);
                       }}};
  whole.run = [method](const tacit::Method& self, tacit::Settings& settings, Watchdog& world, Observer& observer) {
    if (!settings.given(self.start_flag)) adopt_logdir(self, settings, world);
    give_defaults(method, settings);
    return tacit::train(self, settings, world, observer);
  };
  return whole;
}

}  // namespace tacit::v2
