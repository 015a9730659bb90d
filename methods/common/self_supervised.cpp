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
  const SettingTexts chosen = settings.identity();
  return fmt::format("batch {}, {} at rate {:.3g}, {}{}", batch, chosen.at("optimizer"), schedule.peak,
                     length_of(schedule),
                     view_scales.empty() ? "" : ", in turn at " + chosen.at("view-sizes") + " pixels");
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
                .chance = chance,
                .view_scales = view_scales};
  if (scored.train && !has_labels(scored.val)) {
    recipe.how_scored =
        scored.train == data.train
            ? "on the training images, each left out of its own vote, as there is no labelled --val"
            : "on the validation images alone, each left out of its own vote, as --data has none of their classes";
  }
  return recipe;
}

SettingSpec head_width_setting() {
  return {"head-width",
          SettingSpec::Type::integer,
          SettingSpec::Role::result,
          "Of the hidden layers of the heads; default: the recipe's",
          1,
          65536};
}

int64_t resolve_head_width(Settings& settings, const Model& model, int64_t fallback) {
  return settings.integer("head-width", fallback > 0 ? fallback : 2 * model.feature_width());
}

void require_scorable_val(const Settings& settings, const Splits& data) {
  if (!settings.given("val") || !data.train || (scorable_part(data).train && has_labels(data.val))) return;
  throw InputError(
      "--val is for scoring, which needs labels in two classes or more. Sort it into class folders, or leave it out.");
}

KnnLearner::KnnLearner(State& state, DType precision, const SelfSupervised& task)
    : task_(task), student_(state, precision, task.descent) {}

Scores KnnLearner::score(const Session& session) const {
  return knn_scores(session, task_.data, task_.model, student_.delivered(), task_.batch);
}

Update KnnLearner::minimize(const Tensor& loss, StepInputs& inputs, const Tensor& rate) const {
  return student_.minimize(loss, rate, [&](const ValueSchedule& schedule) { return inputs.scheduled(schedule); });
}

}  // namespace tacit
