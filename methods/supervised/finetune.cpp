#include "methods/supervised/finetune.h"

#include <fmt/core.h>

#include "methods/common/adaptation.h"
#include "methods/common/batch.h"
#include "methods/common/transformer_defaults.h"
#include "methods/common/views.h"
#include "methods/common/words.h"
#include "methods/inherit.h"
#include "methods/supervised/supervised.h"

namespace tacit {
namespace {

constexpr int64_t fewest_steps_per_epoch = 32, smallest_batch = 16, bn_group_size = 32;

// The optimiser, and the defaults of its schedule.
struct Tuning {
  OptimizerOptions optimizer;
  int64_t epochs;
  double rate;
  double warmup_share;  // Of the epochs.
  double trunk_rate;    // In a gentle run.
};

// From trained weights the defaults are PAWS's, and from scratch the usual ones for ImageNet or CIFAR-10.
Tuning by_sgd(Settings& settings, bool thumbnails, int64_t batch) {
  const double scale = static_cast<double>(batch) / 256;
  const bool gentle = adapts_gently(settings), loaded = gentle || settings.given("load");
  const double weight_decay = settings.real("weight-decay", loaded ? 0 : thumbnails ? 5e-4 : 1e-4);
  const OptimizerOptions optimizer{.kind = OptimizerOptions::Kind::sgd_rate_inside,
                                   .nesterov = true,
                                   .clip_norm = settings.given("clip-norm") ? settings.real("clip-norm", 0) : 0,
                                   .rule = decay_weights(weight_decay, settings.flag("lars"))};
  if (loaded) return {optimizer, 50, 0.02 * (gentle ? 1 : std::min(scale, 1.)), 0, 15};
  return {optimizer, 100, (thumbnails ? 0.2 : 0.1) * scale, 0.05, 1};
}

Tuning by_adamw(Settings& settings, int64_t batch) {
  if (settings.flag("lars")) {
    throw InputError(settings.origin("lars") +
                     " is for SGD, and this run uses AdamW. Leave it out, or add --optimizer sgd.");
  }
  return {resolve_adamw(settings), is_pretrained(settings) ? 20 : 100, adamw_rate(settings, batch), 0.1, 1};
}

// A ResNet's run records --optimizer only if it was given.
bool chooses_adamw(Settings& settings, const Model& model) {
  return (model.is_transformer() || settings.given("optimizer")) && settings.text("optimizer", "adamw") == "adamw";
}

// A crop of 8% leaves nothing of a thumbnail, which is shifted by up to an eighth instead. A pretrained transformer's
// run is too short to gain from such small crops.
ViewRecipe training_view(const Model& model, bool pretrained) {
  const ImageSize size = model.image_size;
  if (is_small(size)) return {size, WholeImage{std::min(size.height, size.width) / 8}, 0.5};
  return {size, pretrained && model.is_transformer() ? gentle_crop : RandomCrop{0.08}, 0.5};
}

Recipe resolve_finetune(Settings& settings, const Splits& data, Ranks ranks) {
  SupervisedTask task = SupervisedTask::resolve(settings, data);
  const Model& model = task.model;
  const bool hidden = settings.flag("hidden-layer"), adamw = chooses_adamw(settings, model);
  // With few labels, AdamW's run is too short to undo a random start.
  const bool from_zero = settings.flag("zero-init", hidden || (adamw && is_pretrained(settings)));
  const Head logits = from_zero ? classifier_head(task.classes, 0) : model.classifier;
  task.model.classifier = hidden ? hidden_layer(model.feature_width()).then(logits) : logits;

  const Dataset* images = task.data.train.get();
  const int64_t most_images = images ? std::max(smallest_batch, images->size() / fewest_steps_per_epoch) : 256;
  const int64_t batch = resolve_batch(settings, 256, images, ranks, std::min(most_images, batch_limit(model)));
  const bool one_group = model.is_transformer() || batch < 2 * bn_group_size;
  const int bn_groups = resolve_bn_groups(settings, batch, one_group ? 0 : batch / bn_group_size);

  const Tuning tuning = adamw ? by_adamw(settings, batch) : by_sgd(settings, is_small(model.image_size), batch);
  const int64_t epochs = settings.integer("epochs", tuning.epochs);
  const RateSchedule schedule{.decay = RateSchedule::Decay::cosine_after_warmup,
                              .peak = settings.real("lr", tuning.rate),
                              .epochs = epochs,
                              .steps_per_epoch = task.steps_per_epoch(batch),
                              .warmup_epochs = settings.real("warmup-epochs", tuning.warmup_share * epochs)};
  const Adaptation adaptation(settings, model, images, schedule, batch, tuning.trunk_rate);
  const DropPathOptions drop_path = resolve_drop_path(settings, model);

  const bool gentle = adapts_gently(settings);
  Recipe recipe = supervised_recipe(
      task,
      {training_view(model, is_pretrained(settings)), batch, schedule, adaptation.applied_to(tuning.optimizer), false,
       bn_groups, drop_path},
      fmt::format("train   {}batch {}{}, {}rate {:g}{}{}, {}", gentle ? "" : "every layer, ", batch,
                  gentle || model.is_transformer() ? "" : fmt::format(" in {} batch-norm groups", bn_groups),
                  adamw ? "adamw at " : "", schedule.peak, settings.flag("lars") ? " with LARS" : "",
                  drop_path.rate > 0 ? fmt::format(", drop path {:g}", drop_path.rate) : "", length_of(schedule)));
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
      {.name = "optimizer",
       .type = text,
       .role = result,
       .help = "sgd has a Nesterov momentum of 0.9; default: adamw for a ViT, and otherwise sgd",
       .choices = {"sgd", "adamw"}},
      {"weight-decay", real, result, "On filters and matrices; default: 0.05 for adamw, and for sgd none with --load"},
      {"warmup-epochs", real, result,
       "The rate climbs from 0 over these; default: 10% of them for adamw, and for sgd 5%, or none with --load"},
      {"clip-norm", real, result,
       "Scale a longer gradient to this length; default: 1 for adamw, and for sgd 0, which is no clipping"},
      drop_path_setting(),
      {"lars", flag, result, "Scale the step of each filter and matrix by LARS's trust ratio"},
      {"hidden-layer", flag, result, "Keep the first layer of a PAWS or SimCLR head; the default where --load has one"},
      {"zero-init", flag, result,
       "Start the classifier at zero; the default with --hidden-layer, and for adamw with --load"},
  };
  Method method = supervised_method("finetune", joined({own, adaptation_settings()}), resolve_finetune);
  method.summary = "Train a whole network on labels, from --load or from scratch";
  method.examples =
      "  tacit finetune --load resnet50.pth --data photos/\n"
      "  tacit finetune --load dinov2-small --data photos/\n"
      "  tacit finetune --data cifar-10-batches-bin --arch wide_resnet28w2 --labels-per-class 400";
  method.run = run_finetune;
  return method;
}

}  // namespace tacit
