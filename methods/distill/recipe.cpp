#include "methods/distill/recipe.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "methods/common/adaptation.h"
#include "methods/common/batch.h"
#include "methods/common/data_kind.h"
#include "methods/common/self_supervised.h"
#include "methods/common/transformer_defaults.h"
#include "methods/common/views.h"
#include "methods/common/words.h"
#include "objectives/distill.h"
#include "weights/traced_trunk.h"

namespace tacit {
namespace {

using Tokens = FrozenEncoder::Tokens;

struct Teaching {
  std::shared_ptr<const FrozenTeacher> teacher;
  Tokens tokens;
  ImageSize size;  // That a live teacher sees. Where the student's is another, it has a stream of its own.
};

class DistillLearner final : public KnnLearner {
 public:
  DistillLearner(State& state, DType precision, const SelfSupervised& task, Teaching teaching)
      : KnnLearner(state, precision, task), teaching_(std::move(teaching)) {}

  TracedStep trace_step(StepInputs& inputs, const Tensor& rate) override {
    const Model& model = task().model;
    const Scope scope(rate.graph(), student().parameters(), {.bn_groups = task().bn_groups});
    const Tensor images = inputs.views().front(), taught = targets(inputs);
    if (teaching_.tokens == Tokens::pooled) {
      const Tensor loss = feature_loss(model.encoder()(scope, images), taught);
      return {{{"loss", loss}}, minimize(loss, inputs, rate)};
    }
    const Tensor guessed = at_each_place(std::bind_front(model.head, scope), model.patches(scope, images));
    const auto [loss, unexplained] = patch_loss(guessed, taught);
    return {{{"loss", loss}, {"unexplained", unexplained}}, minimize(loss, inputs, rate)};
  }

 private:
  Tensor targets(StepInputs& inputs) {
    const FrozenTeacher& teacher = *teaching_.teacher;
    if (!teacher.network) return inputs.rows_of(teacher.features());
    if (!live_) {
      live_ =
          frozen_network(teacher, inputs.backend(), student().parameters().precision, teaching_.size, teaching_.tokens);
    }
    return (*live_)(inputs.views(teaching_.size == task().model.image_size ? 0 : 1).front());
  }

  Teaching teaching_;
  std::shared_ptr<const FrozenEncoder> live_;
};

// Stored features are of the whole image, so the student's view must still show what they describe. Grey thumbnails
// are often characters, which a mirror would change.
ViewRecipe student_view(const DataKind& kind, ImageSize size, bool live) {
  if (live) {
    return {size, RandomCrop{kind.photos ? 0.14 : 0.4}, 0.5, {ColorJitter{0.8, 0.4, 0.4, 0.2, 0.1}, Grey{0.2}}};
  }
  if (kind.photos) return {size, RandomCrop{0.4}, 0.5, {ColorJitter{0.8, gentle_jitter, gentle_jitter, 0, 0}}};
  return {size, WholeImage{std::min(size.height, size.width) / 10}, kind.grey ? 0 : 0.5};
}

bool has_batch_norm(const Model& model) {
  return std::ranges::any_of(TracedTrunk(model).tensors(),
                             [](const auto& tensor) { return tensor.first.ends_with("running_mean"); });
}

// Batch norm lets AdamW take far longer steps than it usually does, and the longer the narrower the network is.
double student_rate(Settings& settings, const Model& model, int64_t batch) {
  const bool fresh = !is_pretrained(settings) || adapts_gently(settings);  // A gentle run's rate is its head's.
  if (settings.identity().at("optimizer") != "adamw" || !fresh || !has_batch_norm(model)) {
    return usual_rate(settings, model, batch);
  }
  return 0.014 *
         std::sqrt(static_cast<double>(batch) / static_cast<double>(std::max<int64_t>(model.feature_width(), 128)));
}

void require_patches(const Model& student, const FrozenTeacher& teacher) {
  if (!teacher.network || !Model(*teacher.network).is_transformer()) {
    throw InputError("--targets patches needs a Vision Transformer as --teacher, and --teaching live. Leave it out.");
  }
  if (student.trunk.patches) return;
  throw InputError(
      fmt::format("--targets patches needs a student that ends in a map of features, and --arch {} does "
                  "not. Leave one out.",
                  student.arch));
}

std::string teacher_in_words(const Teaching& teaching, const Dataset* taught) {
  if (!teaching.teacher->network) {
    return fmt::format("teacher {} stored features for each of {}", teaching.teacher->width(),
                       count_of(taught->size(), "image"));
  }
  return fmt::format("teacher {} at image size {}, live, giving {}", teaching.teacher->network->arch,
                     to_string(teaching.size), teaching.tokens == Tokens::patches ? "its patches" : "its features");
}

}  // namespace

bool has_live_teacher(Settings& settings) { return settings.text("teaching", "live") == "live"; }

bool learns_patches(Settings& settings) { return settings.text("targets", "features") == "patches"; }

ImageSize resolve_teacher_size(Settings& settings, const ModelSpec& teacher) {
  const ImageSize size = resolve_size(settings, "teacher-size", teacher.image_size);
  const int patch = Model(teacher).trunk.patch;
  if (std::min(size.height, size.width) >= patch) return size;
  throw InputError(fmt::format("--teacher-size {} is less than the teacher's patches of {} pixels. Give a larger one.",
                               to_string(size), patch));
}

Head distillation_head(int64_t hidden, int64_t width) {
  using enum HeadLayer::Kind;
  return {{{linear, "fc.hidden", hidden}, {batch_norm, "fc.norm", 0, true}, {linear, "fc.out", width}}};
}

Model resolve_student(Settings& settings, const Dataset* images) {
  ModelSpec::Defaults defaults = resolve_data_kind(settings, images).model;
  defaults.arch = default_student;
  return Model::resolve(settings, defaults);
}

Recipe resolve_distillation(Settings& settings, const Splits& data, Ranks ranks,
                            const std::shared_ptr<const FrozenTeacher>& teacher) {
  require_scorable_val(settings, data);
  // The plan has given these, and a run records them.
  if (settings.given("teacher-digest")) settings.text("teacher-digest");
  if (settings.given("teacher-size")) resolve_size(settings, "teacher-size", {});
  if (settings.given("teacher-images")) settings.integer("teacher-images", 0);
  if (settings.given("minutes")) settings.real("minutes", 0);

  const bool live = has_live_teacher(settings), patches = learns_patches(settings);
  const DataKind kind = resolve_data_kind(settings, data.train.get());
  SelfSupervised task{data, resolve_student(settings, data.train.get())};
  Teaching teaching{teacher, patches ? Tokens::patches : Tokens::pooled, task.model.image_size};
  DatasetPtr taught = data.train;
  if (teacher) {
    if (patches) require_patches(task.model, *teacher);
    if (teacher->network) teaching.size = resolve_teacher_size(settings, *teacher->network);
    if (!teacher->network) taught = subset(data.train, teacher->images());
    task.model.head = patches ? linear_head(Model(*teacher->network).feature_width())
                              : distillation_head(std::max<int64_t>(task.model.feature_width(), 512), teacher->width());
  }
  task.views = {student_view(kind, task.model.image_size, live)};
  task.batch =
      resolve_batch(settings, gentle_batch(taught.get(), student_batch), taught.get(), ranks, batch_limit(task.model));
  if (task.batch < 2)
    throw InputError("--batch is 1, and an image is learnt by how it differs from the rest. Raise it.");
  task.bn_groups = resolve_bn_groups(settings, task.batch, 0);
  task.descent = resolve_descent(settings, task.model, {"adamw"});

  const int64_t per_epoch = taught ? taught->size() / task.batch : fake_steps_per_epoch;
  const int64_t epochs =
      settings.integer("epochs", settings.given("steps") ? ceil_div(settings.integer("steps", 0), per_epoch) : 100);
  task.schedule = {.decay = RateSchedule::Decay::cosine_after_warmup,
                   .peak = settings.real("lr", student_rate(settings, task.model, task.batch)),
                   .epochs = epochs,
                   .steps_per_epoch = per_epoch,
                   .warmup_epochs = adamw_warmup_epochs(epochs)};
  const Adaptation adaptation(settings, task.model, taught.get(), task.schedule, task.batch, 0.1);
  task.descent.optimizer = adaptation.applied_to(task.descent.optimizer);

  std::vector<std::string> summary{"model   " + task.model.description(), "distill " + task.in_words(settings)};
  if (teacher) summary.insert(summary.begin(), teacher_in_words(teaching, taught.get()));
  adaptation.describe(summary);
  const Chance chance{.loss = 1, .metric = patches ? "unexplained" : "loss"};
  Recipe recipe = task.recipe(summary, chance, [task, teaching](State& state, DType precision) {
    if (!teaching.teacher) throw std::invalid_argument("distillation cannot take a step without its teacher");
    return std::make_unique<DistillLearner>(state, precision, task, teaching);
  });
  recipe.streams.front().images = taught;
  if (teaching.size != task.model.image_size) {
    recipe.streams.push_back({.images = taught,
                              .views = {student_view(kind, teaching.size, live)},
                              .batch = task.batch,
                              .repeats_first = true});
  }
  return recipe;
}

}  // namespace tacit
