#include "train/recipes/moco.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "engine/error.h"
#include "models/heads.h"
#include "objectives/moco.h"
#include "train/evaluate/knn.h"
#include "train/recipes/adaptation.h"
#include "train/recipes/batch.h"

namespace tacit {
namespace {

using Decay = RateSchedule::Decay;

constexpr int64_t embedding_width = 128;

// The published settings, which flags override and small data sets shrink. A checkpoint records the
// rest by the recipe's name alone, so other values need a new name.
struct Variant {
  Model::Defaults model;
  bool mlp_head = false;
  MocoOptions moco;
  SgdOptions sgd{.weight_decay = 1e-4, .nesterov = true};
  int64_t batch = 256, group_size = 32, epochs = 200;
  double rate = 0.03;
  bool scale_rate = true;  // By batch / 256, with five epochs of warm-up above that.
  Decay decay = Decay::steps;
  RandomCrop crop{0.2};
  decltype(ViewRecipe::effects) effects{Grey{0.2}, ColorJitter{1, 0.4, 0.4, 0.4, 0.4}};
};

Variant variant_named(const std::string& name) {
  const ColorJitter jitter{0.8, 0.4, 0.4, 0.4, 0.1};
  if (name == "v1") return {};
  if (name == "v2") {
    return {.mlp_head = true,
            .moco = {.temperature = 0.2},
            .decay = Decay::cosine,
            .effects = {jitter, Grey{0.2}, Blur{0.5}}};
  }
  Variant variant{.model = {.arch = "resnet18", .image_size = {32, 32}, .pixel_statistics = "cifar10"},
                  .moco = {.queue_size = 4096, .temperature = 0.1, .key_momentum = 0.99},
                  .sgd = {.weight_decay = 5e-4},
                  .group_size = 64,
                  .rate = 0.06,
                  .scale_rate = false,
                  .decay = Decay::cosine_by_epoch,
                  .crop = {0.08},
                  .effects = {jitter, Grey{0.2}}};
  if (name == "fashion") {
    variant.model = {.arch = "resnet18", .width = 0.25, .image_size = {28, 28}, .pixel_statistics = "fashion"};
    variant.mlp_head = true;
    variant.batch = 128;
    variant.epochs = 3;
    variant.decay = Decay::cosine;  // Three epochs are too few to step by.
    variant.crop = {0.3};
    variant.effects = {ColorJitter{0.8, 0.4, 0.4, 0, 0}};
  }
  return variant;
}

// A pretrained start needs no large batch, and its run is too short for a slow key encoder.
void make_gentle(Variant& variant, const Dataset* images) {
  variant.moco.frozen_statistics = true;
  variant.moco.temperature = 0.2;
  variant.moco.key_momentum = 0.99;
  variant.batch = gentle_batch(images, variant.batch);
  variant.epochs = std::min<int64_t>(variant.epochs, 50);
  variant.rate = 0.03;
  variant.scale_rate = false;
  variant.decay = Decay::cosine;
  variant.crop = gentle_crop;
  variant.effects = {ColorJitter{0.8, gentle_jitter, gentle_jitter, 0, 0}};
}

std::string recipe_name(Settings& settings) {
  const bool v2 = settings.flag("v2");
  std::string name = settings.text("recipe", v2 ? "v2" : "v1");
  if (!v2 || name == "v2") return name;
  if (settings.given_as_flag("v2") == settings.given_as_flag("recipe")) {
    throw InputError(fmt::format("--v2 and --recipe {} are two recipes. Give one.", name));
  }
  if (settings.given_as_flag("v2")) settings.resolve_as("recipe", name = "v2");
  return name;
}

struct Sizes {
  int64_t batch, queue;
};

// A queue that holds much of the data would hold each query's own image as a negative.
Sizes resolve_sizes(Settings& settings, const Variant& variant, const Dataset* data, Ranks ranks, int keys_per_image) {
  const int64_t room = settings.given("queue") ? settings.integer("queue", 0) / keys_per_image : INT64_MAX;
  const int64_t batch = resolve_batch(settings, variant.batch, data, ranks, std::max<int64_t>(room, 1));
  const int64_t half_the_data = data ? static_cast<int64_t>(std::bit_floor<uint64_t>(data->size() / 2)) : INT64_MAX;
  const int64_t keys = batch * keys_per_image;
  const int64_t queue = settings.integer("queue", std::max(std::min(variant.moco.queue_size, half_the_data), keys));
  if (keys > queue) {
    throw InputError(
        fmt::format("--batch {} adds {} keys a step{}, and --queue holds only {}. Lower --batch, or raise "
                    "--queue to {}.",
                    batch, keys, keys_per_image > 1 ? " with --symmetric" : "", queue, keys));
  }
  return {batch, queue};
}

class MocoLearner final : public Learner {
 public:
  MocoLearner(State& state, DType precision, const Model& model, const Variant& variant, const Moco::Descent& descent,
              Splits data)
      : model_(model),
        data_(std::move(data)),
        batch_(variant.batch),
        moco_(state, network(model, variant.mlp_head), precision, variant.moco, descent) {}

  TracedStep trace_step(StepInputs& inputs, const Tensor& rate) override {
    const MocoStep step = moco_.step(inputs.views()[0], inputs.views()[1], rate);
    return {{{"loss", step.loss}, {"accuracy", 100 * step.accuracy}}, step.update};
  }

  Scores score(const Session& session) const override {
    return knn_scores(session, data_, model_, moco_.query_parameters(), batch_);
  }

  const Parameters* encoder() const override { return &moco_.query_parameters(); }

 private:
  static Encoder network(const Model& model, bool mlp) {
    return [model, head = mlp ? mlp_head : linear_head](const Scope& s, const Tensor& images) {
      return head(s / "fc", model.features(s, images), embedding_width);
    };
  }

  Model model_;
  Splits data_;
  int64_t batch_;
  Moco moco_;
};

Recipe resolve_moco(Settings& settings, const Splits& data, Ranks ranks) {
  const std::string name = recipe_name(settings);
  const Dataset* images = data.train.get();
  const Splits scored = scorable_part(data);
  if (settings.given("val") && images != nullptr && !(scored.train && has_labels(data.val))) {
    throw InputError(
        "--val is for scoring, which needs labels in two classes or more. Sort it into class folders, or leave it "
        "out.");
  }
  Variant v = variant_named(name);
  if (images != nullptr && (name == "v1" || name == "v2")) v.model.image_size = image_size_for(*images);
  const Model model = Model::resolve(settings, v.model);
  const bool gentle = adapts_gently(settings);
  if (gentle) make_gentle(v, images);

  v.moco.symmetric = settings.flag("symmetric");
  const int directions = v.moco.symmetric ? 2 : 1;
  const auto [batch, queue] = resolve_sizes(settings, v, images, ranks, directions);
  v.batch = batch;
  v.moco.queue_size = queue;
  v.moco.bn_groups = resolve_bn_groups(settings, batch, std::max<int64_t>(2, batch / v.group_size));
  v.moco.temperature = settings.real("temperature", v.moco.temperature);
  v.moco.key_momentum = settings.real("key-momentum", v.moco.key_momentum);
  v.sgd.weight_decay = settings.real("weight-decay", v.sgd.weight_decay);

  const double scale = v.scale_rate ? static_cast<double>(batch) / 256 : 1;
  const double peak = settings.real("lr", v.rate * scale);
  const RateSchedule schedule{.decay = v.decay,
                              .peak = peak,
                              .epochs = settings.integer("epochs", v.epochs),
                              .steps_per_epoch = images ? images->size() / batch : fake_steps_per_epoch,
                              .warmup_epochs = scale > 1 ? 5. : 0.,
                              .start = peak / scale};
  const Adaptation adaptation(settings, model, images, schedule, batch, 2);
  Moco::Descent descent = v.sgd;
  if (gentle) {
    const VariableRule of_head{.weight_decay = v.sgd.weight_decay};
    descent = adaptation.applied_to({.nesterov = v.sgd.nesterov, .rule = [=](const Variable&) { return of_head; }});
  }
  const ViewRecipe view{model.image_size, v.crop, 0.5, v.effects};
  std::vector<std::string> summary{fmt::format("model   {}, {} head", model.description, v.mlp_head ? "MLP" : "linear"),
                                   fmt::format("moco    {}{}, queue {}, batch {}{}, rate {:g}, {} epochs of {} steps",
                                               name, v.moco.symmetric ? " symmetric" : "", queue, batch,
                                               gentle ? "" : fmt::format(" in {} batch-norm groups", v.moco.bn_groups),
                                               peak, schedule.epochs, schedule.steps_per_epoch)};
  adaptation.describe(summary);
  if (v.moco.bn_groups == 1 && !gentle) {
    summary.emplace_back(
        "        one group means no shuffled batch norm, and worse features; two need an even --batch");
  }
  if (scored.train && !has_labels(scored.val)) {
    summary.emplace_back(
        scored.train == data.train
            ? "score   on the training images, each left out of its own vote, as there is no labelled --val"
            : "score   on the validation images alone, each left out of its own vote, as --data has none of their "
              "classes");
  }
  return {.data = data,
          .streams = {{data.train, {view, view}, batch}},
          .schedule = schedule,
          .summary = summary,
          .make_learner =
              [=](State& state, DType precision) {
                return std::make_unique<MocoLearner>(state, precision, model, v, descent, data);
              },
          .model = model,
          // Until real keys have replaced the queue's random ones, they are too easy to tell apart.
          .chance = {directions * std::log(static_cast<double>(queue + 1)), ceil_div(queue, batch * directions)}};
}

}  // namespace

Method moco_method() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  SettingSpecs specs{
      {"v2", flag, launch, "Short for --recipe v2"},
      {.name = "recipe",
       .type = text,
       .role = result,
       .help = "The published settings to start from (v1)",
       .choices = {"v1", "v2", "cifar10", "fashion"}},
      {"queue", integer, result, "Keys kept as negatives; default: the recipe's, or up to half the data", 1},
      {"symmetric", flag, result, "Add the loss with the two views exchanged"},
      {"temperature", real, result, "Divides the logits", 1e-4},
      {"key-momentum", real, result, "How much of itself the key encoder keeps at each step", 0, 1},
      {"weight-decay", real, result, "On every trained tensor"},
  };
  for (const SettingSpecs& more : {adaptation_settings(), model_settings()}) {
    specs.insert(specs.end(), more.begin(), more.end());
  }
  return {"moco", specs, resolve_moco};
}

}  // namespace tacit
