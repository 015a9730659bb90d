#include "methods/common/self_supervised.h"

#include <fmt/core.h>

#include "engine/error.h"
#include "evaluate/knn.h"
#include "methods/common/batch.h"
#include "methods/common/words.h"

namespace tacit {

int64_t SelfSupervised::steps_per_epoch() const {
  return data.train ? data.train->size() / batch : fake_steps_per_epoch;
}

std::string SelfSupervised::in_words(const Settings& settings) const {
  return fmt::format("batch {}, {} at rate {:g}, {}", batch, settings.identity().at("optimizer"), schedule.peak,
                     length_of(schedule));
}

Recipe SelfSupervised::recipe(const std::vector<std::string>& summary, const Chance& chance,
                              decltype(Recipe::make_learner) make_learner) const {
  const Splits scored = scorable_part(data);
  Recipe recipe{.data = data,
                .streams = {{data.train, views, batch}},
                .schedule = schedule,
                .summary = summary,
                .make_learner = std::move(make_learner),
                .model = model.spec(),
                .labelled = voting_images(data),
                .chance = chance};
  if (scored.train && !has_labels(scored.val)) {
    recipe.how_scored =
        scored.train == data.train
            ? "on the training images, each left out of its own vote, as there is no labelled --val"
            : "on the validation images alone, each left out of its own vote, as --data has none of their classes";
  }
  return recipe;
}

void require_scorable_val(const Settings& settings, const Splits& data) {
  if (!settings.given("val") || !data.train || (scorable_part(data).train && has_labels(data.val))) return;
  throw InputError(
      "--val is for scoring, which needs labels in two classes or more. Sort it into class folders, or leave it out.");
}

KnnLearner::KnnLearner(State& state, DType precision, const SelfSupervised& task)
    : task_(task), student_(state, precision, task.descent) {}

Scores KnnLearner::score(const Session& session) const {
  return knn_scores(session, task_.data, task_.model, student_.parameters(), task_.batch);
}

Update KnnLearner::minimize(const Tensor& loss, StepInputs& inputs, const Tensor& rate) const {
  return student_.minimize(loss, rate, [&](const ValueSchedule& schedule) { return inputs.scheduled(schedule); });
}

}  // namespace tacit
