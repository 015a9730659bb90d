#include "methods/supervised/supervised.h"

#include <fmt/core.h>

#include <cmath>

#include "evaluate/knn.h"
#include "methods/common/batch.h"
#include "methods/common/labels.h"
#include "models/heads.h"
#include "objectives/classification.h"

namespace tacit {
namespace {

constexpr int64_t fake_classes = 1000, most_training_images_scored = 10000;

class SupervisedLearner final : public Learner {
 public:
  SupervisedLearner(State& state, DType precision, SupervisedTask task, SupervisedTraining training)
      : task_(std::move(task)),
        training_(std::move(training)),
        trunk_(state, "encoder", precision),
        // Beside a frozen trunk the layer has variable groups of its own, so that the optimiser cannot reach the trunk.
        trained_(training_.frozen_trunk ? Parameters(state, "encoder", DType::f32) : trunk_),
        optimizer_(state, trained_, training_.optimizer) {}

  TracedStep trace_step(StepInputs& inputs, const Tensor& rate) override {
    Graph& graph = rate.graph();
    const Tensor& images = inputs.views()[0];
    const PerStep per_step = [&](auto... how) { return inputs.per_step(std::move(how)...); };
    const Scope trunk(graph, trunk_,
                      {.training = !training_.frozen_trunk,
                       .bn_groups = training_.bn_groups,
                       .drop_path = draw_drop_path(images, training_.drop_path, per_step)});
    const Scope head(graph, trained_, {.bn_groups = training_.bn_groups});
    const Tensor logits = task_.model.classifier(head, task_.model.features(trunk, images));
    const auto [loss, top1, top5] = classification(logits, inputs.labels());
    return {{{"loss", loss}, {"accuracy", 100 * top1}, {"accuracy_top5", 100 * top5}},
            optimizer_.minimize(loss, {rate})};
  }

  Scores score(const Session& session) const override {
    if (!task_.data.train) return {};
    const auto accuracy_on = [&](const DatasetPtr& images) {
      const int64_t rows = training_.batch / session.world.ranks().count;
      return accuracy_of(
          predictions_of(session.world, {session, task_.model, trunk_, images, rows, task_.model.classifier}),
          task_.data.train->classes(), *images);
    };
    Scores scores = has_labels(task_.data.val) ? accuracy_on(labelled_sample(task_.data.val)).scores() : Scores();
    const Accuracy::Count seen = accuracy_on(labelled_sample(task_.data.train, most_training_images_scored)).all;
    scores.insert(scores.end(), {{"train_top1", seen.top1()}, {"train_top5", seen.top5()}});
    return scores;
  }

  Scores trunk_scores(const Session& session) const override {
    if (training_.frozen_trunk || !has_labels(task_.data.val)) return {};
    const Splits sample{labelled_sample(task_.data.train, most_training_images_scored),
                        labelled_sample(task_.data.val)};
    return knn_scores(session, sample, task_.model, trunk_, training_.batch);
  }

  const Parameters* encoder() const override { return training_.frozen_trunk ? nullptr : &trunk_; }

 private:
  SupervisedTask task_;
  SupervisedTraining training_;
  Parameters trunk_, trained_;
  Optimizer optimizer_;
};

}  // namespace

Method supervised_method(const std::string& name, const SettingSpecs& own, decltype(Trainable::resolve) resolve) {
  const SettingSpec score_epochs{"score-epochs", SettingSpec::Type::integer, SettingSpec::Role::execution,
                                 "Score after every so many epochs; 0 scores only before and after training"};
  Method method{{name, joined({own, label_settings(), {score_epochs}, model_settings()}), std::move(resolve), "load"}};
  method.readout.learns_from_labels = true;
  return method;
}

void take_labeled_for_data(Settings& settings) {
  if (settings.given("labeled")) settings.give("data", settings.path("labeled"), "--labeled");
}

SupervisedTask SupervisedTask::resolve(Settings& settings, const Splits& data, Model::Defaults defaults) {
  const Splits labelled = data.train ? resolve_labels(settings, data) : Splits();
  if (labelled.train) defaults.image_size = image_size_for(*labelled.train);
  SupervisedTask task{labelled, Model::resolve(settings, defaults),
                      labelled.train ? std::ssize(labelled.train->classes()) : fake_classes};
  task.model.classifier = classifier_head(task.classes);
  task.model.output = ModelSpec::Output::logits;
  return task;
}

int64_t SupervisedTask::steps_per_epoch(int64_t batch) const {
  return data.train ? data.train->size() / batch : fake_steps_per_epoch;
}

Recipe supervised_recipe(const SupervisedTask& task, const SupervisedTraining& training, const std::string& line) {
  std::vector<std::string> summary{
      fmt::format("model   {}{}, {} classes", task.model.description(),
                  task.model.classifier.layers.size() > 1 ? ", the head's first layer" : "", task.classes),
      line};
  return {.data = task.data,
          .streams = {{task.data.train, {training.view}, training.batch}},
          .schedule = training.schedule,
          .summary = summary,
          .make_learner =
              [=](State& state, DType precision) {
                return std::make_unique<SupervisedLearner>(state, precision, task, training);
              },
          .model = task.model.spec(),
          .labelled = task.data.train,
          .chance = {std::log(static_cast<double>(task.classes))},
          .how_scored = task.data.train && !has_labels(task.data.val)
                            ? "on the training images alone, as there is no labelled --val"
                            : "",
          .classes = task.data.train ? task.data.train->classes() : std::vector<std::string>()};
}

}  // namespace tacit
