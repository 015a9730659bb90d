// Identity training, for faces and re-identification.
#include <fmt/core.h>

#include <cmath>

#include "data/class_sampler.h"
#include "data/sources/identities.h"
#include "engine/error.h"
#include "methods/common/adaptation.h"
#include "methods/common/batch.h"
#include "methods/common/transformer_defaults.h"
#include "methods/common/words.h"
#include "methods/identity/losses.h"
#include "methods/identity/protocol.h"
#include "methods/identity/rule.h"
#include "methods/identity/scorer.h"
#include "models/architecture.h"
#include "models/heads.h"

namespace tacit {
namespace {

constexpr int64_t default_batch = 256, identity_group_size = 128, triplet_images = 4;
constexpr double most_pixels = 256 * 128;  // What re-identification is commonly trained at.

class IdentityLearner final : public Learner {
 public:
  struct Plan {
    Model model;
    IdentityOptions losses;
    OptimizerOptions optimizer;
    std::optional<IdentityProtocol> protocol;
    int64_t batch;
  };

  IdentityLearner(State& state, DType precision, Plan plan)
      : plan_(std::move(plan)),
        parameters_(state, "encoder", precision),
        optimizer_(state, parameters_, plan_.optimizer),
        identity_(state, plan_.model.encoder(), parameters_, plan_.losses) {}

  TracedStep trace_step(StepInputs& inputs, const Tensor& rate) override {
    auto [metrics, move_centres] = identity_.losses(inputs.views()[0], inputs.labels(),
                                                    [&](auto... how) { return inputs.per_step(std::move(how)...); });
    const Update update = optimizer_.minimize(metrics.front().second, {rate});
    move_centres(update.applied);
    for (auto& [name, value] : metrics) {
      if (name == "accuracy") value = 100 * value;
    }
    return {metrics, update};
  }

  Scores score(const Session& session) const override {
    if (!plan_.protocol) return {};
    const auto frozen = std::make_shared<FrozenEncoder>(*session.backend, session.precision, plan_.model,
                                                        plan_.model.head, parameters_.state->read());
    const int64_t rows = plan_.model.rows_at_once(plan_.batch / session.world.ranks().count);
    return plan_.protocol->score(session, plan_.model.centre_view(), [&](const auto& images, const ViewRecipe& view) {
      return FeatureExtractor(session, frozen, view, images, rows).run();
    });
  }

  const Parameters* encoder() const override { return &parameters_; }

 private:
  Plan plan_;
  Parameters parameters_;
  Optimizer optimizer_;
  Identity identity_;
};

// --val is opened apart, so that it has no bearing on the run's fingerprint.
Splits open(Settings& settings) {
  if (!settings.given("data")) throw InputError("--data is missing. Name a folder of identities, or a list file.");
  Splits data = open_dataset(settings.path("data"), {}, data_options(settings));
  if (settings.given("val")) data.val = open_held_out(settings, "val", data.notes);
  return data;
}

// The images' own shape, as faces and people come cropped.
ImageSize size_for(const Dataset& images) {
  const ImageSize typical = images.typical_size();
  const double shrink = std::sqrt(most_pixels / typical.height / typical.width);
  const auto side = [&](int pixels) { return std::max(8, static_cast<int>(std::lround(pixels * shrink / 8)) * 8); };
  return shrink >= 1 ? typical : ImageSize{side(typical.height), side(typical.width)};
}

Model resolve_model(Settings& settings, const Dataset* images) {
  const Architecture family = architecture_of(settings.text("arch", "resnet50"));
  return Model::resolve(settings, {.image_size = images ? size_for(*images) : ImageSize{112, 112},
                                   .pixel_statistics = std::string(family.pixel_statistics),
                                   .framing = "whole"});
}

ViewRecipe resolve_view(Settings& settings, ImageSize size) {
  const int64_t side = std::min(size.height, size.width), shift = settings.integer("shift", side / 16);
  if (2 * shift > side) {
    throw InputError(fmt::format("{} is {}, and must be at most half of the image's {} pixels.",
                                 settings.origin("shift"), shift, side));
  }
  ViewRecipe view{size, WholeImage{static_cast<int>(shift)}, settings.flag("no-flip") ? 0 : 0.5};
  if (const double jitter = settings.real("jitter", 0); jitter > 0) {
    view.effects = {ColorJitter{0.8, jitter, jitter, jitter, jitter / 4}};
  }
  return view;
}

// With `per_identity` images of each of its identities, or else from a plain shuffle.
Stream resolve_stream(Settings& settings, const DatasetPtr& images, int64_t per_identity, int64_t most_images,
                      Ranks ranks) {
  if (per_identity == 0) return {images, {}, resolve_batch(settings, default_batch, images.get(), ranks, most_images)};
  const int64_t identities = images ? std::ssize(images->classes()) : default_batch;
  const int64_t fitting = std::clamp<int64_t>(std::min(default_batch, most_images) / per_identity, 2, identities);
  settings.give("batch", std::to_string(per_identity * fitting), "the default of --batch");
  const int64_t batch = resolve_batch(settings, 0, nullptr, ranks, 0), at_once = batch / per_identity;
  if (batch % per_identity != 0 || at_once < 2 || (images && at_once > identities)) {
    throw InputError(
        fmt::format("--batch {} must be {} images each of 2 to {} identities. Use --batch {}, or another "
                    "--images-per-identity.",
                    batch, per_identity, identities, per_identity * std::clamp<int64_t>(at_once, 2, identities)));
  }
  if (!images) return {images, {}, batch};
  return {images, {}, batch, ClassSampler(*images, {at_once, per_identity}, settings.integer("seed", 0))};
}

RateSchedule resolve_schedule(Settings& settings, double rate, int64_t steps_per_epoch) {
  using Decay = RateSchedule::Decay;
  const std::string shape = settings.text("schedule", "cosine");
  const int64_t epochs = settings.integer("epochs", 30);
  // A margin's first gradients are large. At the full rate they inflate the weights, which then learn slowly.
  const double warmup_epochs = std::min(1., static_cast<double>(epochs) / 10);
  RateSchedule schedule{.decay = shape == "step"          ? Decay::steps
                                 : shape == "exponential" ? Decay::exponential
                                                          : Decay::cosine_after_warmup,
                        .peak = settings.real("lr", rate),
                        .epochs = epochs,
                        .steps_per_epoch = steps_per_epoch,
                        .warmup_epochs = settings.real("warmup-epochs", warmup_epochs)};
  if (shape != "cosine") {
    schedule.drop_epochs = settings.list<int64_t>("drop-epochs", {ceil_div(epochs * 6, 10), ceil_div(epochs * 8, 10)});
  } else if (settings.given("drop-epochs")) {
    throw InputError(settings.origin("drop-epochs") + " needs --schedule step or exponential.");
  }
  schedule.drop_factor = settings.real("drop-factor", schedule.drop_factor);
  return schedule;
}

Recipe resolve_identity(Settings& settings, const Splits& opened, Ranks ranks) {
  IdentityLearner::Plan plan;
  IdentityOptions& losses = plan.losses;
  resolve_losses(settings, losses);
  const int64_t per_identity =
      settings.integer("images-per-identity", has_loss(losses, IdentityLoss::triplet) ? triplet_images : 0);

  Splits data{.notes = opened.notes};
  if (opened.train) data.train = by_identity(opened.train, {"--data", per_identity, 2}, data.notes);
  if (opened.val) data.val = plan.protocol.emplace(settings, opened.val, data.notes).gallery();
  if (opened.train && !opened.val && (settings.given("query") || settings.given("pairs"))) {
    throw InputError("--query and --pairs need --val: the images to search, or those that the pairs name.");
  }

  plan.model = resolve_model(settings, data.train.get());
  const bool has_own_embedding = architecture_of(plan.model.arch).ends_in_embedding;
  const int64_t width =
      settings.integer("embedding", has_own_embedding ? 0 : std::min<int64_t>(512, plan.model.feature_width()));
  if (width > 0) plan.model.head = embedding_head(width);
  plan.model.output = ModelSpec::Output::head;
  Stream stream = resolve_stream(settings, data.train, per_identity, batch_limit(plan.model), ranks);
  stream.views = {resolve_view(settings, plan.model.image_size)};
  plan.batch = stream.batch;

  losses.classes = data.train ? std::ssize(data.train->classes()) : settings.integer("fake-identities", 1000);
  losses.sharded = settings.flag("shard-classes");
  losses.dropout = settings.real("dropout", 0);
  losses.seed = settings.integer("seed", 0);
  losses.bn_groups = resolve_bn_groups(settings, plan.batch,
                                       plan.batch < 2 * identity_group_size ? 0 : plan.batch / identity_group_size);
  const std::string optimizer = settings.text("optimizer", plan.model.is_transformer() ? "adamw" : "momentum");
  const bool adamw = optimizer == "adamw", adam = adamw || optimizer == "adam";
  IdentityRates rates;
  rates.weight_decay = settings.real("weight-decay", adamw ? adamw_weight_decay : rates.weight_decay);
  if (!adapts_gently(settings)) rates.trunk = settings.real("trunk-rate", 1);
  rates.embedding = settings.real("embedding-rate", 1);
  rates.classifier = settings.real("classifier-rate", 1);

  // None clips, as the optimiser cannot clip the sharded variables of --shard-classes.
  using Kind = OptimizerOptions::Kind;
  plan.optimizer = {.kind = adamw  ? Kind::adamw
                            : adam ? Kind::adam
                                   : Kind::sgd,
                    .momentum = settings.real("momentum", optimizer == "adam" ? 0.5 : 0.9)};
  const double sgd_rate = adapts_gently(settings) ? 0.01 : 0.1;
  const double adam_rate = adamw || plan.model.is_transformer() ? adamw_rate(settings, plan.batch) : 3e-4;
  const RateSchedule schedule =
      resolve_schedule(settings, adam ? adam_rate : sgd_rate,
                       data.train ? std::max<int64_t>(data.train->size() / plan.batch, 1) : fake_steps_per_epoch);
  const Adaptation adaptation(settings, plan.model, data.train.get(), schedule, plan.batch, adam ? 1 : 30);
  plan.optimizer.rule = rates;
  plan.optimizer = adaptation.applied_to(plan.optimizer);

  std::vector<std::string> summary{
      fmt::format("model   {}, embedding of {}", plan.model.description(),
                  width > 0 ? width : plan.model.feature_width()),
      fmt::format("loss    {} over {} identities{}", settings.identity().at("loss"), losses.classes,
                  losses.sharded ? ", sharded over the ranks" : ""),
      fmt::format(
          "train   batch {}{}, {} at rate {:g}, {}", plan.batch,
          per_identity > 0 ? fmt::format(" ({} identities of {} images)", plan.batch / per_identity, per_identity) : "",
          optimizer, schedule.peak, length_of(schedule))};
  adaptation.describe(summary);
  return {.data = data,
          .streams = {stream},
          .schedule = schedule,
          .summary = summary,
          .make_learner = [plan](State& state,
                                 DType precision) { return std::make_unique<IdentityLearner>(state, precision, plan); },
          .model = plan.model.spec(),
          .labelled = data.train,
          .chance = chance_of(losses),
          .how_scored = plan.protocol ? plan.protocol->description() : ""};
}

}  // namespace

Method identity_method() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  const SettingSpecs own{
      {"embedding", integer, result, "Its width; 0 takes the trunk's features. Default: theirs, up to 512", 0, 65536},
      {"dropout", real, result, "The share of the embedding that is hidden from the classifier (0)", 0, 0.99},
      {"images-per-identity", integer, result, "Draw batches by identity; 0 shuffles plainly. Default: 4 with triplet"},
      {"shift", integer, result, "Move each image by up to this many pixels; default: a sixteenth of its shorter side"},
      {"no-flip", flag, result, "Never mirror an image in training"},
      {"jitter", real, result, "The strength of random changes to brightness, contrast, saturation and hue (0)", 0, 1},
      {.name = "optimizer",
       .type = text,
       .role = result,
       .help = "momentum (at rate 0.1, or 0.01 in a gentle run), adam (0.0003), or adamw, which is a ViT's default",
       .choices = {"momentum", "adam", "adamw"}},
      {"momentum", real, result, "0.9, or as the beta 1 of adam, 0.5", 0, 0.9999},
      {"weight-decay", real, result, "On filters and matrices (0.0005; for adamw 0.05)"},
      {.name = "schedule",
       .type = text,
       .role = result,
       .help = "Of the rate (cosine)",
       .choices = {"cosine", "step", "exponential"}},
      {.name = "drop-epochs",
       .type = text,
       .role = result,
       .help = "After how many epochs the rate drops, or starts to fall; default: 60% and 80%",
       .several = true},
      {"drop-factor", real, result, "Multiplies the rate at each drop (0.1)", 0, 1},
      {"warmup-epochs", real, result, "The rate climbs from 0 over these; default: 1, or a tenth of a shorter run"},
      {"embedding-rate", real, result, "Multiplies the embedding layer's rate (1)"},
      {"classifier-rate", real, result, "Multiplies the class centres' rate (1)"},
      {"shard-classes", flag, execution, "Give each rank only its share of the class centres; the result is the same"},
      {"fake-identities", integer, launch, "How many there are with --fake (1000)", 2},
  };
  const SettingSpecs specs =
      joined({identity_loss_settings(), identity_protocol_settings(), own, adaptation_settings(), model_settings()});
  Method method{{.name = "identity", .settings = specs, .resolve = resolve_identity, .open = open}};
  method.summary = "Learn embeddings that tell faces, people or other identities apart";
  method.examples =
      "  tacit identity --data faces/ --arch spherenet20 --image-size 112x96 --val lfw/ --pairs pairs.txt\n"
      "  tacit identity --data train.txt --loss softmax,triplet --init resnet50.safetensors --lr 0.01 \\\n"
      "      --val gallery.txt --query query.txt\n"
      "  tacit identity --data million.txt --loss arcface --shard-classes --batch 1024 --ranks 8";
  method.readout.by_embedding = true;
  method.evaluation_settings = identity_protocol_settings();
  method.scorer = identity_scorer;
  return method;
}

}  // namespace tacit
