// DINO (Caron et al. 2021), with its recipes for a ViT and for a ResNet on ImageNet, and one for thumbnails.
#include "objectives/dino.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "methods/common/momentum_training.h"
#include "methods/common/transformer_defaults.h"
#include "methods/common/views.h"
#include "methods/method.h"

namespace tacit {
namespace {

constexpr int64_t fewest_images_for_a_vit = 200'000;  // A ResNet learns more from fewer.

class DinoLearner final : public KnnLearner {
 public:
  DinoLearner(State& state, DType precision, const SelfSupervised& task, const DinoOptions& options,
              ValueSchedule temperature)
      : KnnLearner(state, precision, task),
        dino_(state, task.model.encoder(), student().parameters(), student().teacher(), options),
        teacher_temperature_(std::move(temperature)) {}

  TracedStep trace_step(StepInputs& inputs, const Tensor& rate) override {
    const DinoLoss result = dino_.loss(inputs.views(), inputs.scheduled(teacher_temperature_),
                                       [&](auto... input) { return inputs.per_step(std::move(input)...); });
    const Update update = minimize(result.loss, inputs, rate);
    dino_.move_centre(result, update.applied);
    return {{{"loss", result.loss}, {variety_metric, result.target_variety}}, update};
  }

 private:
  Dino dino_;
  ValueSchedule teacher_temperature_;
};

MomentumDefaults dino_defaults(const DataKind& kind, const Model& model) {
  if (model.is_transformer()) {
    return {.descent = {"adamw", 0.04, 0.4, 3}, .rate = 5e-4, .final_rate = 1e-6, .teacher_momentum = 0.996};
  }
  if (kind.photos) {
    return {.descent = {.optimizer = "sgd", .weight_decay = 1e-4, .clip_norm = 3, .spares_biases = true},
            .rate = 0.03,
            .final_rate = 1e-6,
            .teacher_momentum = 0.996};
  }
  return {.descent = {"adamw", 0.05, {}, 3}, .rate = 4e-3, .teacher_momentum = 0.996};
}

// A large view has at least the share of the image that a small one has at most. 224 pixels give small views of 96.
std::vector<ViewRecipe> dino_views(Settings& settings, const DataKind& kind, const Model& model) {
  const RandomCrop crop = resolve_crop(settings, !kind.photos ? 0.3 : model.is_transformer() ? 0.4 : 0.14);
  const RandomCrop small_crop{std::min(kind.photos ? 0.05 : 0.15, crop.min_area / 2), crop.min_area};
  const ImageSize size = model.image_size, small = scaled_size(size, kind.photos ? 3. / 7 : 0.5, model.trunk.patch);
  std::vector views{byol_view(kind, model, ViewRole::first, size, crop),
                    byol_view(kind, model, ViewRole::second, size, crop)};
  const int64_t count = settings.integer("small-views", !takes_any_size(model) ? 0 : kind.photos ? 8 : 2);
  if (count > 0) require_any_size(model, settings.origin("small-views"));
  views.insert(views.end(), count, byol_view(kind, model, ViewRole::small, small, small_crop));
  return views;
}

// It rises along a line over the first 30% of the run.
ValueSchedule resolve_teacher_temperature(Settings& settings, const DataKind& kind) {
  const double first = settings.real("teacher-temperature", kind.photos ? 0.04 : 0.02);
  return [first, last = settings.real("final-teacher-temperature", first)](double progress) {
    return std::lerp(first, last, std::min(progress / 0.3, 1.));
  };
}

// The prototypes stay still for the first epoch, or for a hundredth of a shorter run, while the rest finds its feet.
void hold_prototypes_at_first(SelfSupervised& task) {
  task.descent.optimizer.rule = Dino::with_late_prototypes(task.descent.optimizer.rule);
  task.descent.late_rate = [held = std::min(1 / static_cast<double>(task.schedule.epochs), 0.01)](double progress) {
    return progress < held ? 0. : 1.;
  };
}

Recipe resolve_dino(Settings& settings, const Splits& data, Ranks ranks) {
  DataKind kind = resolve_data_kind(settings, data.train.get());
  const int64_t images = data.train ? data.train->size() : INT32_MAX;
  if (kind.photos && images >= fewest_images_for_a_vit) kind.model.arch = "vit_small_patch16";
  SelfSupervised task{data, Model::resolve(settings, kind.model)};
  Model& model = task.model;
  model.head = dino_head(resolve_head_width(settings, model, kind.photos ? 2048 : 0), 256, !model.is_transformer());
  task.views = dino_views(settings, kind, model);

  // Few images cannot fill many prototypes.
  const auto fillable = static_cast<int64_t>(std::bit_floor<uint64_t>(images / (kind.photos ? 16 : 128)));
  DinoOptions options{.prototypes = settings.integer("prototypes", std::clamp<int64_t>(fillable, 256, 65536)),
                      .sinkhorn = settings.text("balance", kind.photos ? "centring" : "sinkhorn") == "sinkhorn",
                      .drop_path = resolve_drop_path(settings, model)};
  const auto summary =
      resolve_momentum_training(task, settings, ranks, kind, dino_defaults(kind, model),
                                fmt::format("dino    {} prototypes under {}, {} small views, ", options.prototypes,
                                            options.sinkhorn ? "Sinkhorn" : "centring", task.views.size() - 2));
  if (!model.is_transformer()) options.bn_groups = task.bn_groups;
  task.descent.optimizer.clip_each = true;
  task.descent.teacher->delivered = true;
  hold_prototypes_at_first(task);

  return task.recipe(
      summary, {.loss = std::log(options.prototypes), .is_collapse = true},
      [task, options, temperature = resolve_teacher_temperature(settings, kind)](State& state, DType type) {
        return std::make_unique<DinoLearner>(state, type, task, options, temperature);
      });
}

// The sharp temperature keeps the targets from going flat, and the balance keeps them from all being one prototype.
Explanation explain_dino(const HealthCheck& check, const std::string& metric) {
  Explanation explanation = explain_verdict(check, metric);
  if (check.verdict != Verdict::collapsed) return explanation;
  if (check.at_chance() && !check.has_one_target()) {
    return {"The targets have collapsed.",
            fmt::format("The loss is {:.2f}, where a teacher that favours no prototype gives {:.2f}.", check.loss,
                        check.chance_loss),
            "Start again in a new --logdir, with another --lr, more images, or a --teacher-temperature of 0.02."};
  }
  explanation.remedy = "Start again in a new --logdir, with a tenth of the --lr, and under --balance sinkhorn.";
  return explanation;
}

}  // namespace

Method dino_method() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  const SettingSpecs own{
      {"prototypes", integer, result, "The head's outputs; default: from 256 to 65,536, by the number of images", 2,
       1 << 20},
      {.name = "balance",
       .type = text,
       .role = result,
       .help = "What keeps the teacher from choosing one prototype for all images; default: centring, or sinkhorn for "
               "thumbnails",
       .choices = {"centring", "sinkhorn"}},
      {"small-views", integer, result, "Small crops of each image, beside the two large ones", 0, 32},
      {"teacher-temperature", real, result, "Sharpens the targets; default: 0.04, or 0.02 for thumbnails", 0.02, 1},
      {"final-teacher-temperature", real, result, "Move it to this over the first 30% of the run", 0.02, 1},
      head_width_setting(),
      drop_path_setting()};
  Method method{{"dino", momentum_settings(own), resolve_dino}};
  method.explain = explain_dino;
  method.help = {{"clip-norm", "Scale each tensor's gradient to this length, if it is longer (3)"}};
  method.summary = "Learn features without labels, by distilling a slow teacher's view of the whole into crops";
  method.examples =
      "  tacit dino --data photos/\n"
      "  tacit dino --data cifar-10-batches-bin --width 0.25 --epochs 10\n"
      "  mpirun -n 8 tacit dino --data imagenet/ --batch 512 --logdir runs/dino";
  return method;
}

}  // namespace tacit
