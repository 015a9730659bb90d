// MoCo v1 and v2, and the recipes for CIFAR-10 and Fashion-MNIST.
#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "engine/error.h"
#include "methods/common/adaptation.h"
#include "methods/common/batch.h"
#include "methods/common/self_supervised.h"
#include "methods/common/transformer_defaults.h"
#include "methods/common/views.h"
#include "methods/common/words.h"
#include "methods/method.h"
#include "methods/moco/plan.h"
#include "models/heads.h"
#include "objectives/moco.h"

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
  double key_momentum = 0.999, weight_decay = 1e-4;
  bool nesterov = true;
  int64_t batch = 256, group_size = 32, epochs = 200;
  double rate = 0.03;
  bool scale_rate = true;  // By batch / 256, with five epochs of warm-up above that.
  Decay decay = Decay::steps;
  ViewRecipe view{{}, RandomCrop{0.2}, 0.5, {Grey{0.2}, ColorJitter{1, 0.4, 0.4, 0.4, 0.4}}};  // At the model's size.
};

Variant variant_named(const std::string& name) {
  if (name == "v1") return {};
  if (name == "v2") {
    return {.mlp_head = true, .moco = {.temperature = 0.2}, .decay = Decay::cosine, .view = moco_v2_view({})};
  }
  Variant variant{.model = {.arch = "resnet18", .image_size = {32, 32}, .pixel_statistics = "cifar10"},
                  .moco = {.queue_size = 4096, .temperature = 0.1},
                  .key_momentum = 0.99,
                  .weight_decay = 5e-4,
                  .nesterov = false,
                  .group_size = 64,
                  .rate = 0.06,
                  .scale_rate = false,
                  .decay = Decay::cosine_by_epoch,
                  .view = contrastive_view({}, 0.5, false)};
  if (name == "fashion") {
    variant.model = {.arch = "resnet18", .width = 0.25, .image_size = {28, 28}, .pixel_statistics = "fashion"};
    variant.mlp_head = true;
    variant.batch = 128;
    variant.epochs = 3;
    variant.decay = Decay::cosine;  // Three epochs are too few to step by.
    variant.view = grey_view({});
  }
  return variant;
}

// A pretrained start needs no large batch, and its run is too short for a slow key encoder.
void make_gentle(Variant& variant, const Dataset* images) {
  variant.moco.frozen_statistics = true;
  variant.moco.temperature = 0.2;
  variant.key_momentum = 0.99;
  variant.batch = gentle_batch(images, variant.batch);
  variant.epochs = std::min<int64_t>(variant.epochs, 50);
  variant.rate = 0.03;
  variant.scale_rate = false;
  variant.decay = Decay::cosine;
  variant.view = gentle_view({});
}

// A transformer has no batch norm to shuffle, and AdamW needs a warm-up.
void fit_to_transformer(Variant& variant, int64_t most_images) {
  variant.moco.frozen_statistics = true;
  variant.batch = std::min(variant.batch, most_images);
  variant.scale_rate = false;
  variant.decay = Decay::cosine_after_warmup;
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

class MocoLearner final : public KnnLearner {
 public:
  MocoLearner(State& state, DType precision, const SelfSupervised& task, const MocoOptions& options)
      : KnnLearner(state, precision, task),
        moco_(state, task.model.encoder(), student().parameters(), student().teacher(), options) {}

  TracedStep trace_step(StepInputs& inputs, const Tensor& rate) override {
    const auto [loss, accuracy, keys] = moco_.loss(inputs.views()[0], inputs.views()[1]);
    const Update update = minimize(loss, inputs, rate);
    moco_.enqueue(keys, update.applied);
    return {{{"loss", loss}, {"accuracy", 100 * accuracy}}, update};
  }

 private:
  Moco moco_;
};

Recipe resolve_moco(Settings& settings, const Splits& data, Ranks ranks) {
  const std::string name = recipe_name(settings);
  const Dataset* images = data.train.get();
  require_scorable_val(settings, data);
  Variant v = variant_named(name);
  if (images != nullptr && (name == "v1" || name == "v2")) v.model.image_size = image_size_for(*images);
  SelfSupervised task{data, Model::resolve(settings, v.model)};
  Model& model = task.model;
  model.head = v.mlp_head ? mlp_head(model.feature_width(), embedding_width) : linear_head(embedding_width);
  const bool gentle = adapts_gently(settings);
  if (gentle) make_gentle(v, images);
  v.view.size = model.image_size;
  task.views = {v.view, v.view};

  v.moco.symmetric = settings.flag("symmetric");
  const int directions = v.moco.symmetric ? 2 : 1;
  const bool transformer = model.is_transformer(), shuffled = !gentle && !transformer;
  if (transformer) fit_to_transformer(v, batch_limit(model, directions));
  const auto [batch, queue] = resolve_sizes(settings, v, images, ranks, directions);
  task.batch = batch;
  v.moco.queue_size = queue;
  v.moco.bn_groups = resolve_bn_groups(settings, batch, transformer ? 0 : std::max<int64_t>(2, batch / v.group_size));
  v.moco.temperature = settings.real("temperature", v.moco.temperature);

  const double scale = v.scale_rate ? static_cast<double>(batch) / 256 : 1;
  const double peak = settings.real("lr", transformer ? adamw_rate(settings, batch) : v.rate * scale);
  task.schedule = {.decay = v.decay,
                   .peak = peak,
                   .epochs = settings.integer("epochs", v.epochs),
                   .steps_per_epoch = task.steps_per_epoch(),
                   .warmup_epochs = scale > 1 ? 5. : 0.,
                   .start = transformer ? 0 : peak / scale};
  if (transformer) task.schedule.warmup_epochs = adamw_warmup_epochs(task.schedule.epochs);
  const Adaptation adaptation(settings, model, images, task.schedule, batch, 2);
  const double momentum = settings.real("key-momentum", v.key_momentum);
  const OptimizerOptions optimizer =
      transformer
          ? resolve_adamw(settings)
          : OptimizerOptions{.nesterov = v.nesterov, .rule = decay_all(settings.real("weight-decay", v.weight_decay))};
  task.descent = {.optimizer = adaptation.applied_to(optimizer),
                  .teacher = Teacher{cosine_schedule(momentum, momentum), "key_encoder"}};

  std::vector<std::string> summary{
      fmt::format("model   {}, {} head", model.description(), v.mlp_head ? "MLP" : "linear"),
      fmt::format("moco    {}{}, queue {}, batch {}{}, {}rate {:g}, {}", name, v.moco.symmetric ? " symmetric" : "",
                  queue, batch, shuffled ? fmt::format(" in {} batch-norm groups", v.moco.bn_groups) : "",
                  transformer ? "adamw at " : "", peak, length_of(task.schedule))};
  adaptation.describe(summary);
  if (v.moco.bn_groups == 1 && shuffled) {
    summary.emplace_back(
        "        one group means no shuffled batch norm, and worse features; two need an even --batch");
  }
  // Until real keys have replaced the queue's random ones, they are too easy to tell apart.
  const Chance chance{directions * std::log(static_cast<double>(queue + 1)), ceil_div(queue, batch * directions)};
  return task.recipe(summary, chance, [task, options = v.moco](State& state, DType precision) {
    return std::make_unique<MocoLearner>(state, precision, task, options);
  });
}

}  // namespace

Method moco_method() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  const SettingSpecs own{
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
      {"weight-decay", real, result, "On every trained tensor, or on a ViT's matrices (0.05)"},
  };
  Method method{{"moco", joined({own, adaptation_settings(), model_settings()}), resolve_moco}};
  method.summary = "Learn features without labels, by momentum contrast";
  method.examples =
      "  tacit moco --v2 --data photos/\n"
      "  tacit moco --recipe cifar10 --data cifar-10-batches-bin --width 0.25 --epochs 10\n"
      "  mpirun -n 8 tacit moco --v2 --data imagenet/ --logdir runs/v2";
  method.plan = plan_moco;
  return method;
}

}  // namespace tacit
