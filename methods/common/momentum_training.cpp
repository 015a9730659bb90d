#include "methods/common/momentum_training.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/error.h"
#include "methods/common/adaptation.h"
#include "methods/common/batch.h"
#include "methods/common/transformer_defaults.h"
#include "methods/common/views.h"

namespace tacit {
namespace {

// A teacher lags by 1 / (1 - momentum) steps. At the start, that is at most this share of the run, or ten steps.
constexpr double longest_lag = 0.01;

double fitted_momentum(double published, int64_t steps) {
  const double lag = std::max(longest_lag * static_cast<double>(steps), 10.);
  return std::min(published, std::round(1e4 * (1 - 1 / lag)) / 1e4);
}

// The student's pixels of one image, in views of the model's size.
int64_t views_in_all(const SelfSupervised& task) {
  int64_t pixels = 0;
  for (const ViewRecipe& view : task.views) pixels += view.size.pixels();
  return ceil_div(pixels, task.model.image_size.pixels());
}

}  // namespace

SettingSpecs momentum_settings(const SettingSpecs& own) {
  SettingSpecs optimizer = optimizer_settings();
  for (SettingSpec& spec : optimizer) {
    if (spec.name == "weight-decay") spec.help = "How hard the weights are drawn to 0; default: the recipe's";
    if (spec.name == "final-weight-decay")
      spec.help = "Move the weight decay to this along a cosine; default: the recipe's";
    if (spec.name == "clip-norm")
      spec.help = "Scale a longer gradient to this length, or 0 for none; default: the recipe's";
  }
  return joined({{data_kind_setting()},
                 own,
                 view_settings(),
                 teacher_settings(),
                 optimizer,
                 adaptation_settings(),
                 model_settings()});
}

ViewRecipe byol_view(const DataKind& kind, const Model& model, ViewRole role, ImageSize size, RandomCrop crop) {
  ViewRecipe view{size, crop, 0.5, {ColorJitter{0.8, 0.4, 0.4, 0.2, 0.1}, Grey{0.2}}};
  if (model.frozen_statistics || kind.grey) {
    view.effects = (model.frozen_statistics ? gentle_view(size) : grey_view(size)).effects;
  } else if (kind.photos) {
    view.effects.emplace_back(Blur{role == ViewRole::first ? 1 : role == ViewRole::second ? 0.1 : 0.5});
    if (role == ViewRole::second) view.effects.emplace_back(Solarize{0.2, 128});
  }
  return view;
}

std::vector<std::string> resolve_momentum_training(SelfSupervised& task, Settings& settings, Ranks ranks,
                                                   const DataKind& kind, const MomentumDefaults& defaults,
                                                   std::string_view details) {
  require_scorable_val(settings, task.data);
  const Dataset* images = task.data.train.get();
  const bool gentle = adapts_gently(settings);
  task.view_scales = resolve_view_scales(settings, task.model);
  task.batch = resolve_batch(settings, gentle_batch(images, kind.photos ? 256 : 64), images, ranks,
                             batch_limit(task.model, views_in_all(task)));
  if (task.batch < 2) throw InputError("--batch is 1, and the teacher's targets need several images. Raise it.");
  task.bn_groups = resolve_bn_groups(settings, task.batch, 0);

  const std::string& optimizer = defaults.descent.optimizer;
  const bool keeps_optimizer = Settings(settings).text("optimizer", optimizer) == optimizer;
  const bool follows = keeps_optimizer && !gentle && !(task.model.is_transformer() && is_pretrained(settings));
  DescentDefaults usual{"sgd"};
  if (defaults.descent.clip_norm > 0) usual.clip_norm = defaults.descent.clip_norm;
  task.descent = resolve_descent(settings, task.model, follows ? defaults.descent : usual);
  const double share = static_cast<double>(task.batch) / 256;
  const double rate = follows
                          ? defaults.rate * (kind.photos ? share : std::sqrt(share))
                          : usual_rate(settings, task.model, gentle && !task.model.is_transformer() ? 128 : task.batch);
  const int64_t epochs = settings.integer("epochs", gentle ? 50 : defaults.epochs);
  task.schedule = {.decay = RateSchedule::Decay::cosine_after_warmup,
                   .peak = settings.real("lr", rate),
                   .epochs = epochs,
                   .steps_per_epoch = task.steps_per_epoch(),
                   .warmup_epochs = defaults.warmup_share * static_cast<double>(std::min(epochs, defaults.epochs))};
  task.schedule.end = std::min(defaults.final_rate, task.schedule.peak);

  const int64_t steps = Settings(settings).integer("steps", task.schedule.total_steps());
  task.descent.teacher = resolve_teacher(settings, fitted_momentum(defaults.teacher_momentum, steps));
  const Adaptation adaptation(settings, task.model, images, task.schedule, task.batch, 2);
  task.descent.optimizer = adaptation.applied_to(task.descent.optimizer);

  std::vector<std::string> summary{
      "model   " + task.model.description(),
      fmt::format("{}teacher momentum {:g}, {}", details, task.descent.teacher->momentum(0), task.in_words(settings))};
  adaptation.describe(summary);
  return summary;
}

}  // namespace tacit
