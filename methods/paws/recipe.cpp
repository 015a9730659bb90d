#include "methods/paws/recipe.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/error.h"
#include "methods/common/adaptation.h"
#include "methods/common/batch.h"
#include "methods/common/labels.h"
#include "methods/common/transformer_defaults.h"
#include "methods/common/views.h"
#include "methods/common/words.h"
#include "methods/paws/lars.h"
#include "methods/paws/learners.h"
#include "methods/paws/supports.h"
#include "methods/paws/views.h"
#include "models/architecture.h"

namespace tacit {
namespace {

// The defaults that depend on the data and the device. Each is recorded as a setting of its own.
struct Preset {
  Model::Defaults model;
  bool grey = false;
  int64_t batch = 128, supports = 100, support_views = 1, small_views = 2;
  int64_t embedding_width = 128;
  bool prediction_head = false;
  int64_t steps = 2000;  // The epochs come to about this many.
};

constexpr int64_t least_steps_for_a_head = 50;
constexpr double pretraining_decay = 1e-6;

int64_t planned_steps(Settings settings, const Dataset* images, const Preset& preset) {
  if (settings.given("steps")) return settings.integer("steps", 0);
  if (!settings.given("epochs") || images == nullptr) return preset.steps;
  return settings.integer("epochs", 0) * (images->size() / settings.integer("batch", preset.batch));
}

Preset resolve_preset(Settings& settings, const Dataset* images) {
  const bool gpu = settings.text("preset", wants_gpu(settings) ? "gpu" : "cpu") == "gpu";
  const ImageSize size = images ? image_size_for(*images) : ImageSize{32, 32};
  Preset preset{.model = {"resnet18", 0.25, size}, .grey = images && is_small(size) && is_grey(*images)};
  if (gpu) preset.steps = 40000;
  if (is_small(size)) {
    preset.model.pixel_statistics = preset.grey ? "fashion" : "cifar10";
    if (gpu) preset.model.arch = "wide_resnet28w2";
    if (gpu && !preset.grey) {  // As published for CIFAR-10.
      preset.batch = 256;
      preset.supports = 640;
      preset.support_views = 2;
      preset.small_views = 6;
    }
  } else if (gpu) {  // One GPU's share of what was published for ImageNet.
    preset.model.arch = "resnet50";
    preset.batch = 64;
    preset.small_views = 6;
    preset.embedding_width = 2048;
    preset.prediction_head = true;
  } else {
    preset.model.width = 0.5;
    preset.model.image_size = {std::min(size.height, 96), std::min(size.width, 96)};
  }
  if (gpu || settings.given("arch")) preset.model.width = 1;
  if (adapts_gently(settings)) {  // The head does most of the learning, and the trunk little.
    preset.batch = gentle_batch(images, preset.batch);
    preset.support_views = 1;
    preset.small_views = 0;
    preset.prediction_head = false;
    preset.steps = std::clamp<int64_t>(images ? 50 * images->size() / preset.batch : 0, 100, preset.steps);
    // A new head starts below the trunk's own vote, and needs some steps to pass it.
    preset.embedding_width = planned_steps(settings, images, preset) < least_steps_for_a_head ? 0 : 128;
  }
  return preset;
}

// An embedding width of 0 leaves out the projection head.
Model resolve_network(Settings& settings, const Preset& preset, bool parity) {
  Model model = Model::resolve(settings, preset.model, parity);
  const int64_t width = settings.integer("embedding-width", preset.embedding_width);
  if (width > 0) model.head = projection_head(model.feature_width(), width);
  model.output = ModelSpec::Output::head;
  if (settings.flag("pred-head", preset.prediction_head)) model.predictor = prediction_head(model.embedding_width());
  return model;
}

void refuse_given(const Settings& settings, std::initializer_list<const char*> names, const std::string& stage) {
  for (const char* name : names) {
    if (!settings.given(name)) continue;
    throw InputError(fmt::format("{} has no effect on {}. Leave it out.", settings.origin(name), stage));
  }
}

// Resolves what the stages share, and then one of them.
class Resolver {
 public:
  Resolver(Settings& settings, const Splits& data, Ranks ranks)
      : settings_(settings),
        ranks_(ranks),
        images_(data.train),
        preset_(resolve_preset(settings, images_.get())),
        parity_(settings.flag("parity")),
        task_{.model = resolve_network(settings, preset_, parity_),
              .use_pred = settings.flag("use-pred"),
              .labelled = images_ ? resolve_labels(settings, data) : Splits()},
        views_(settings, task_.model.image_size, preset_.grey),
        supports_(resolve_supports(settings, labelled(), preset_.supports, ranks)) {
    if (task_.use_pred && task_.model.predictor.empty()) {
      throw InputError("--use-pred needs a prediction head. Add --pred-head, or leave it out.");
    }
    if (labelled()) sampler_.emplace(*labelled(), supports_, settings.integer("seed", 0));
    task_.score_rows = std::clamp<int64_t>(supports_.rows() / supports_.shards, 64, 256);
    recipe_.data = {images_, task_.labelled.val, task_.labelled.notes};
    recipe_.model = task_.model.spec();
    recipe_.labelled = task_.labelled.train;
    if (labelled()) recipe_.classes = labelled()->classes();
    recipe_.summary = {fmt::format("model   {}, embeddings of {}{}", task_.model.description(),
                                   task_.model.embedding_width(),
                                   task_.model.predictor.empty() ? "" : ", prediction head")};
  }

  Recipe paws() && {
    refuse_given(settings_, {"simclr", "supervised-epochs", "no-lars"}, "PAWS's pre-training");
    const bool one_size = architecture_of(task_.model.arch).one_image_size;
    const int64_t small_views = settings_.integer("small-views", one_size ? 0 : preset_.small_views);
    if (one_size && small_views > 0)
      throw InputError(fmt::format("--arch {} takes images of one size. Use --small-views 0.", task_.model.arch));
    const ViewRecipe large = views_.large(small_views > 0);
    add_unlabelled(large, small_views);
    add_supports(large, preset_.support_views);
    const PawsOptions options{.supports = layout(),
                              .temperature = settings_.real("temperature", 0.1),
                              .sharpening = settings_.real("sharpen", 0.25),
                              .smoothing = settings_.real("label-smoothing", 0.1),
                              .me_max_weight = settings_.real("me-max-weight", 1),
                              .bn_groups = bn_groups(),
                              .parity = parity_};
    const StepPrior prior = step_prior();
    recipe_.summary.push_back(fmt::format("paws    temperature {:g}, sharpening {:g}, me-max weight {:g}{}",
                                          options.temperature, options.sharpening, options.me_max_weight,
                                          prior ? " towards the prior" : ""));
    plan_pretraining(preset_.steps);
    const OptimizerOptions optimizer = optimizer_for(pretraining_decay, true);
    recipe_.chance = {std::log(supports_.distinct_classes()), 0, "cross_entropy"};
    recipe_.make_learner = [task = task_, options, optimizer, prior](State& state, DType precision) {
      return make_paws_learner(state, precision, task, options, optimizer, prior);
    };
    return std::move(recipe_);
  }

  // Neighbour fine-tuning is SuNCEt on plain views, with batch norm's statistics frozen.
  Recipe suncet(bool fine_tuning) && {
    const bool simclr = !fine_tuning && settings_.flag("simclr");
    refuse_given(settings_, {"small-views", "sharpen", "me-max-weight", "prior"}, "SuNCEt");
    if (!simclr) refuse_given(settings_, {"batch", "supervised-epochs"}, "a step of labelled images alone");
    if (fine_tuning) refuse_given(settings_, {"simclr", "bn-groups"}, "neighbour fine-tuning");

    const ViewRecipe view = fine_tuning ? views_.plain() : views_.large(false);
    if (simclr) add_unlabelled(view, 0);
    const int64_t views = add_supports(view, fine_tuning ? 2 : preset_.support_views);
    if (views * supports_.rows() < 2 * supports_.distinct_classes()) {
      throw InputError(settings_.origin("support-images") +
                       " is 1, which leaves an image no neighbour of its class. Raise it, or --support-views.");
    }
    const SuncetOptions options{.supports = layout(),
                                .temperature = settings_.real("temperature", 0.1),
                                .smoothing = settings_.real("label-smoothing", 0),
                                .bn_groups = fine_tuning ? 1 : bn_groups(),
                                .frozen_statistics = fine_tuning};
    recipe_.summary.push_back(fmt::format("suncet  temperature {:g}, {}", options.temperature,
                                          fine_tuning ? "fine-tuning with frozen batch-norm statistics"
                                          : simclr    ? "with SimCLR's loss on the unlabelled images"
                                                      : "on the labelled images alone"));
    fine_tuning ? plan_fine_tuning() : plan_pretraining(simclr ? preset_.steps : preset_.steps / 4);
    const OptimizerOptions optimizer = optimizer_for(fine_tuning ? 0 : pretraining_decay, !settings_.flag("no-lars"));
    std::optional<int64_t> supervised_steps;
    if (simclr) supervised_steps = settings_.integer("supervised-epochs", recipe_.schedule.epochs) * steps_per_epoch();
    if (!simclr) recipe_.chance = {std::log(supports_.distinct_classes())};
    recipe_.make_learner = [task = task_, options, optimizer, supervised_steps](State& state, DType precision) {
      return make_suncet_learner(state, precision, task, options, optimizer, supervised_steps);
    };
    return std::move(recipe_);
  }

 private:
  const Dataset* labelled() const { return task_.labelled.train.get(); }
  SupportLayout layout() const { return {supports_.classes, static_cast<int>(supports_.shards), supports_.disjoint}; }
  int bn_groups() { return static_cast<int>(settings_.integer("bn-groups", 1)); }

  // Once the streams and the schedule are set. `weight_decay` is the default under SGD.
  OptimizerOptions optimizer_for(double weight_decay, bool lars) {
    const Stream& first = recipe_.streams.front();
    const Adaptation adaptation(settings_, task_.model, first.images.get(), recipe_.schedule, first.batch, 0.05);
    adaptation.describe(recipe_.summary);
    const double momentum = settings_.real("momentum", 0.9);
    if (!task_.model.is_transformer()) {
      const SuncetLars descent{momentum, settings_.real("weight-decay", weight_decay), settings_.flag("nesterov"),
                               lars};
      return adaptation.applied_to(descent.options(parity_));
    }
    if (settings_.given("nesterov") || !lars || momentum >= 1) {
      throw InputError(
          "a ViT is trained by AdamW, which takes no --nesterov, no --no-lars, and no --momentum of 1. Leave that "
          "out.");
    }
    OptimizerOptions adamw = resolve_adamw(settings_);
    adamw.momentum = momentum;
    return adaptation.applied_to(adamw);
  }

  void add_unlabelled(const ViewRecipe& large, int64_t small_views) {
    const int64_t batch = resolve_batch(settings_, preset_.batch, images_.get(), ranks_, INT64_MAX);
    ViewRecipe small = views_.small();
    small.size = in_whole_patches(small.size, task_.model.trunk.patch);
    recipe_.streams.push_back({images_, multi_crop(large, small, small_views), batch});
    recipe_.summary.push_back(fmt::format(
        "batch   {} unlabelled images in 2 large views{}, with {} augmentation", batch,
        small_views > 0 ? fmt::format(" and {} of {}", small_views, to_string(small.size)) : "", views_.name()));
  }

  // Returns the number of views.
  int64_t add_supports(const ViewRecipe& view, int64_t default_views) {
    const int64_t views = settings_.integer("support-views", default_views);
    recipe_.streams.push_back({task_.labelled.train, std::vector(views, view), supports_.rows()});
    if (sampler_) recipe_.streams.back().sampler = *sampler_;
    recipe_.summary.push_back(fmt::format(
        "labels  {}a step has {} classes x {} x {}{}",
        labelled() ? fmt::format("{} images in {} classes; ", labelled()->size(), labelled()->classes().size()) : "",
        supports_.classes, count_of(supports_.images, "image"), count_of(views, "view"),
        supports_.shards == 1 ? ""
                              : fmt::format(" in each of {} shards, with {} classes", supports_.shards,
                                            supports_.disjoint ? "disjoint" : "shared")));
    if (labelled() && !task_.labelled.val) {
      recipe_.how_scored = "on the labelled images, each left out of its own vote; that runs high, and --val is fair";
    }
    return views;
  }

  StepPrior step_prior() {
    if (!sampler_) return {};
    const std::vector<double> prior = resolve_prior(settings_, *labelled());
    if (prior.empty()) return {};
    return [prior, sampler = *sampler_, places = supports_.distinct_classes()](int64_t step) {
      std::vector<float> shares(places);
      double total = 0;
      for (int64_t i = 0; i < places; ++i) total += shares[i] = static_cast<float>(prior[sampler.class_at(step, i)]);
      for (float& share : shares) share /= static_cast<float>(total);
      return shares;
    };
  }

  // Without unlabelled images, an epoch has as many rounds of the classes as a mean class has images for.
  int64_t steps_per_epoch() const {
    if (!images_) return fake_steps_per_epoch;
    if (recipe_.streams.size() > 1) return images_->size() / recipe_.batch();
    const int64_t classes = std::ssize(labelled()->classes());
    return std::max<int64_t>(labelled()->size() / classes / supports_.images, 1) * classes /
           supports_.distinct_classes();
  }

  // The published rates are 3.2 for thumbnails and 6.4 for 4,096 photos. LARS's goes with the root of the batch.
  void plan_pretraining(int64_t wanted_steps) {
    const int64_t per_epoch = steps_per_epoch();
    const int64_t epochs = settings_.integer("epochs", std::min<int64_t>(ceil_div(wanted_steps, per_epoch), 600));
    const auto batch = static_cast<double>(recipe_.batch()), steps = static_cast<double>(epochs * per_epoch);
    const double rate = is_small(task_.model.image_size) && !adapts_gently(settings_)
                            ? 3.2 * std::sqrt(std::min(batch / 128, 1.))
                            : 0.1 * std::sqrt(batch);
    const double warmup_steps = std::min(std::max(100., steps / 60), steps / 4);
    plan(epochs, rate, warmup_steps / static_cast<double>(per_epoch), 0.01);
  }

  void plan_fine_tuning() {
    const int64_t epochs = settings_.integer("epochs", 30);
    plan(epochs, 0.1, task_.model.is_transformer() ? adamw_warmup_epochs(epochs) : 0, 0.1);
  }

  // Sets the schedule. The last three are defaults, and the final rate is a share of the peak.
  void plan(int64_t epochs, double sgd_rate, double warmup_epochs, double final_share) {
    const bool adamw = task_.model.is_transformer();
    const double peak = settings_.real("lr", adamw ? adamw_rate(settings_, recipe_.batch()) : sgd_rate);
    const RateSchedule& schedule = recipe_.schedule = {.decay = RateSchedule::Decay::cosine_after_warmup,
                                                       .peak = peak,
                                                       .epochs = epochs,
                                                       .steps_per_epoch = steps_per_epoch(),
                                                       .warmup_epochs = settings_.real("warmup-epochs", warmup_epochs),
                                                       .start = settings_.real("start-lr", peak / 4),
                                                       .end = settings_.real("final-lr", peak * final_share)};
    recipe_.summary.push_back(fmt::format(
        "rate    {}{:.3g} after {:.0f} steps of warm-up, down to {:.3g}, in {}", adamw ? "adamw at " : "", peak,
        schedule.warmup_epochs * static_cast<double>(schedule.steps_per_epoch), schedule.end, length_of(schedule)));
  }

  Settings& settings_;
  Ranks ranks_;
  DatasetPtr images_;  // Null for --fake.
  Preset preset_;
  bool parity_;
  NeighbourTask task_;
  PawsViews views_;
  ClassBatch supports_;
  std::optional<ClassSampler> sampler_;
  Recipe recipe_{};
};

Recipe resolve_paws(Settings& settings, const Splits& data, Ranks ranks) {
  const std::string stage = settings.text("sel", "paws_train");
  if (stage == "fine_tune") throw InputError("--sel fine_tune trains a classifier. Use `tacit finetune`.");
  Resolver resolver(settings, data, ranks);
  return stage == "paws_train" ? std::move(resolver).paws() : std::move(resolver).suncet(stage == "snn_fine_tune");
}

// A PAWS run's heads are part of what it knows.
void keep_heads(const Checkpoint& start, Settings& settings) {
  if (start.method != "paws" || !adapts_gently(settings)) return;
  settings.inherit(start.settings, "the weights'", {"embedding-width", "pred-head"});
}

}  // namespace

Trainable paws_training() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  const SettingSpecs own{
      {.name = "sel",
       .type = text,
       .role = result,
       .help = "Pre-training (the default), neighbour or classifier fine-tuning, or SuNCEt",
       .choices = {"paws_train", "snn_fine_tune", "fine_tune", "suncet_train"}},
      {.name = "preset",
       .type = text,
       .role = execution,
       .help = "The device that the default sizes suit; default: this one",
       .choices = {"cpu", "gpu"}},
      {"embedding-width", integer, result, "Outputs of the projection head; 0 leaves the head out", 0, 65536},
      {"pred-head", flag, result, "Add the prediction head"},
      {"use-pred", flag, scoring, "Score the prediction head's outputs"},
      {"support-views", integer, result, "Views of each labelled image", 1, 64},
      {"small-views", integer, result, "Small views of each unlabelled image, beside the two large ones", 0, 64},
      {"temperature", real, result, "Divides the cosines (0.1)", 1e-4},
      {"sharpen", real, result, "The temperature that sharpens the targets (0.25)", 1e-4},
      {"label-smoothing", real, result, "Of the supports' labels (0.1; for SuNCEt 0)", 0, 1},
      {"me-max-weight", real, result, "How hard predictions are pulled to use all classes (1)"},
      {"prior", text, result, "The classes' shares of --data, for me-max: uniform, labeled, or as cat=0.95,dog=0.04"},
      {"simclr", flag, result, "With suncet_train: add SimCLR's loss on --batch unlabelled images"},
      {"supervised-epochs", integer, result, "With --simclr: drop the labelled images' loss after so many epochs"},
      {"warmup-epochs", real, result, "The rate climbs over these; default: at least 100 steps"},
      {"start-lr", real, result, "The rate at the first step of warm-up; default: a quarter of --lr"},
      {"final-lr", real, result, "The rate at the last step; default: a hundredth of --lr, in fine-tuning a tenth"},
      {"momentum", real, result, "Of SGD, or for a ViT AdamW's beta 1 (0.9)", 0, 1},
      {"nesterov", flag, result, "Use Nesterov's momentum"},
      {"weight-decay", real, result, "On filters and matrices (1e-6; in fine-tuning 0; for a ViT 0.05)"},
      {"no-lars", flag, result, "With SuNCEt: plain SGD"},
      {"parity", flag, result, "Treat batch norm's running statistics and a shortcut's gain as suncet does"},
  };
  return {.name = "paws",
          .settings = joined({own, label_settings(), support_settings(), PawsViews::settings(), adaptation_settings(),
                              model_settings()}),
          .resolve = resolve_paws,
          .start_from = keep_heads,
          .kept = {"shards", "classes-per-batch", "support-images", "embedding-width", "pred-head"}};
}

}  // namespace tacit
