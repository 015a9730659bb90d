#include "methods/supervised/finetune.h"

#include <fmt/core.h>

#include "methods/common/adaptation.h"
#include "methods/common/batch.h"
#include "methods/common/words.h"
#include "methods/inherit.h"
#include "methods/supervised/supervised.h"

namespace tacit {
namespace {

constexpr int64_t fewest_steps_per_epoch = 32, smallest_batch = 16, bn_group_size = 32;

struct Defaults {
  int64_t epochs;
  double rate, weight_decay;
  double warmup_share;  // Of the epochs.
};

// From trained weights these are PAWS's, and from scratch the usual ones for ImageNet or CIFAR-10.
Defaults defaults_for(bool pretrained, bool thumbnails, int64_t batch) {
  const double scale = static_cast<double>(batch) / 256;
  if (pretrained) return {50, 0.02 * std::min(scale, 1.), 0, 0};
  return thumbnails ? Defaults{100, 0.2 * scale, 5e-4, 0.05} : Defaults{100, 0.1 * scale, 1e-4, 0.05};
}

// A crop of 8% leaves nothing of a thumbnail, which is shifted by up to an eighth instead.
ViewRecipe training_view(ImageSize size, bool thumbnails) {
  if (thumbnails) return {size, WholeImage{std::min(size.height, size.width) / 8}, 0.5};
  return {size, RandomCrop{0.08}, 0.5};
}

Recipe resolve_finetune(Settings& settings, const Splits& data, Ranks ranks) {
  SupervisedTask task = SupervisedTask::resolve(settings, data);
  const bool hidden = settings.flag("hidden-layer");
  const Head logits = settings.flag("zero-init", hidden) ? classifier_head(task.classes, 0) : task.model.classifier;
  task.model.classifier = hidden ? hidden_layer(task.model.feature_width()).then(logits) : logits;

  const Dataset* images = task.data.train.get();
  const int64_t batch = resolve_batch(settings, 256, images, ranks,
                                      images ? std::max(smallest_batch, images->size() / fewest_steps_per_epoch) : 256);
  const int bn_groups = resolve_bn_groups(settings, batch, batch < 2 * bn_group_size ? 0 : batch / bn_group_size);

  const bool thumbnails = is_small(task.model.image_size);
  const bool gentle = adapts_gently(settings);
  const Defaults defaults = gentle ? Defaults{50, 0.02, 0, 0} : defaults_for(settings.given("load"), thumbnails, batch);
  const int64_t epochs = settings.integer("epochs", defaults.epochs);
  const RateSchedule schedule{.decay = RateSchedule::Decay::cosine_after_warmup,
                              .peak = settings.real("lr", defaults.rate),
                              .epochs = epochs,
                              .steps_per_epoch = task.steps_per_epoch(batch),
                              .warmup_epochs = settings.real("warmup-epochs", defaults.warmup_share * epochs)};

  const double weight_decay = settings.real("weight-decay", defaults.weight_decay);
  const bool lars = settings.flag("lars");
  const Adaptation adaptation(settings, task.model, images, schedule, batch, 15);
  const OptimizerOptions optimizer{
      .kind = OptimizerOptions::Kind::sgd_rate_inside, .nesterov = true, .rule = decay_weights(weight_decay, lars)};

  Recipe recipe = supervised_recipe(
      task,
      {training_view(task.model.image_size, thumbnails), batch, schedule, adaptation.applied_to(optimizer), false,
       bn_groups},
      fmt::format("train   {}, rate {:g}{}, {}",
                  gentle ? fmt::format("batch {}", batch)
                         : fmt::format("every layer, batch {} in {} batch-norm groups", batch, bn_groups),
                  schedule.peak, lars ? " with LARS" : "", length_of(schedule)));
  adaptation.describe(recipe.summary);
  recipe.score_epochs = settings.integer("score-epochs", ceil_div(epochs, 10));
  return recipe;
}

// PAWS's and SimCLR's heads start with one, and both papers fine-tune from it. An imported file may have it without
// the rest of a head that tacit describes.
bool has_hidden_layer(const Checkpoint& weights) {
  return weights.tensors.contains("encoder." + hidden_layer(0).layers.back().name + ".weight");
}

TrainingResult run_finetune(const Method& method, Settings& settings, Watchdog& world, Observer& observer) {
  take_labeled_for_data(settings);
  if (settings.given("load") && has_hidden_layer(adopt_load(settings, world, observer))) {
    settings.give("hidden-layer", "true", "the loaded head");
  }
  return train_or_resume(method, settings, world, observer);
}

}  // namespace

Method finetune_method() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  const SettingSpecs own{
      {"weight-decay", real, result, "On filters and matrices; default: none with --load"},
      {"warmup-epochs", real, result, "The rate climbs from 0 over these; default: 5% of them, or none with --load"},
      {"lars", flag, result, "Scale the step of each filter and matrix by LARS's trust ratio"},
      {"hidden-layer", flag, result, "Keep the first layer of a PAWS or SimCLR head; the default where --load has one"},
      {"zero-init", flag, result, "Start the classifier at zero; the default with --hidden-layer"},
  };
  Method method = supervised_method("finetune", joined({own, adaptation_settings()}), resolve_finetune);
  method.summary = "Train a whole network on labels, from --load or from scratch";
  method.examples =
      "  tacit finetune --load resnet50.pth --data photos/\n"
      "  tacit finetune --data cifar-10-batches-bin --arch wide_resnet28w2 --labels-per-class 400";
  method.run = run_finetune;
  return method;
}

}  // namespace tacit
