// Linear probes: how well one linear layer classifies a frozen trunk's features. The standard protocol is MoCo's.
#include <fmt/core.h>

#include "evaluate/feature_file.h"
#include "evaluate/feature_store.h"
#include "methods/common/batch.h"
#include "methods/common/words.h"
#include "methods/inherit.h"
#include "methods/supervised/fast_probe.h"
#include "methods/supervised/supervised.h"

namespace tacit {
namespace {

constexpr int64_t published_batch = 256, published_epochs = 100;
// MoCo's features are short, and a transformer's come out of a layer norm, about a hundred times as long.
constexpr double published_rate = 30, transformer_probe_rate = 0.01;

Recipe standard_recipe(Settings& settings, const SupervisedTask& task, Ranks ranks) {
  const int64_t batch =
      resolve_batch(settings, published_batch, task.data.train.get(), ranks, task.model.rows_at_once(published_batch));
  const double rate = task.model.is_transformer() ? transformer_probe_rate : published_rate;
  const RateSchedule schedule{.decay = RateSchedule::Decay::steps,
                              .peak = settings.real("lr", rate * static_cast<double>(batch) / published_batch),
                              .epochs = settings.integer("epochs", published_epochs),
                              .steps_per_epoch = task.steps_per_epoch(batch),
                              .drops = {60, 70, 80, 90}};
  Recipe recipe = supervised_recipe(task, {{task.model.image_size, RandomCrop{0.08}, 0.5}, batch, schedule, {}, true},
                                    fmt::format("probe   standard protocol: frozen trunk, batch {}, rate {:g}, {}",
                                                batch, schedule.peak, length_of(schedule)));
  recipe.score_epochs = settings.integer("score-epochs", 1);
  return recipe;
}

Recipe fast_recipe(Settings& settings, const SupervisedTask& task) {
  for (const char* name : {"fake", "max-steps"}) {
    if (settings.given(name)) throw InputError(fmt::format("--{} is for the standard probe. Leave out --fast.", name));
  }
  const auto [batch, schedule] = fast_schedule(settings, *task.data.train);
  Recipe recipe = supervised_recipe(
      task, {task.model.centre_view(), batch, schedule, {}, true},
      fmt::format("probe   fast protocol: cached, standardised features without augmentation, batch {}, {}", batch,
                  count_of(schedule.epochs, "epoch")));
  recipe.summary.emplace_back(
      "        its accuracy is not comparable with the standard protocol's, or with published figures");
  return recipe;
}

Recipe resolve_probe(Settings& settings, const Splits& data, Ranks ranks) {
  const SupervisedTask task = SupervisedTask::resolve(settings, data);
  return settings.flag("fast") ? fast_recipe(settings, task) : standard_recipe(settings, task, ranks);
}

TrainingResult with_protocol(TrainingResult result, bool fast) {
  result.details.emplace(result.details.begin(), "protocol", fast ? "fast" : "standard");
  return result;
}

TrainingResult run_probe(const Method& method, Settings& settings, Watchdog& world, Observer& observer) {
  take_labeled_for_data(settings);
  if (names_feature_file(settings.path("data")) || names_feature_file(settings.path("val")))
    return with_protocol(probe_feature_file(settings, world, observer), true);
  if (settings.given("load") || !(settings.flag("fake") || adopt_logdir(method, settings, world))) {
    adopt_load(settings, world, observer);
  }
  const bool fast = settings.flag("fast");
  return with_protocol(fast ? fast_probe(method, settings, world, observer) : train(method, settings, world, observer),
                       fast);
}

}  // namespace

Method probe_method() {
  const SettingSpec fast{
      "fast", SettingSpec::Type::flag, SettingSpec::Role::result,
      "Another protocol: cache and standardise the features, and choose the rate on held-out images"};
  Method method = supervised_method("probe", {fast, store_setting()}, resolve_probe);
  method.summary = "Score a frozen trunk by training a linear layer on its features";
  method.examples =
      "  tacit probe --load runs/v2 --data photos/ --fast\n"
      "  tacit probe --data train.npy --val val.npy --fast\n"
      "  mpirun -n 8 tacit probe --load runs/v2 --data imagenet/ --logdir runs/v2-probe";
  method.run = run_probe;
  return method;
}

}  // namespace tacit
