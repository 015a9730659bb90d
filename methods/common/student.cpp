#include "methods/common/student.h"

#include <cmath>
#include <map>
#include <utility>

#include "engine/error.h"
#include "methods/common/transformer_defaults.h"

namespace tacit {
namespace {

bool delivers_teacher(const Descent& descent) { return descent.teacher && descent.teacher->delivered; }

std::optional<Parameters> teacher_of(State& state, const Parameters& student, const Descent& descent) {
  if (!descent.teacher) return std::nullopt;
  if (!descent.teacher->delivered) return student.ema(state, descent.teacher->name);
  Parameters teacher = student.ema(state, "encoder");
  teacher.statistics = student.statistics;
  return teacher;
}

}  // namespace

SettingSpecs teacher_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {{"teacher-momentum", real, result, "How much of itself the teacher keeps at the first step", 0, 1},
          {"final-teacher-momentum", real, result, "The same at the end, which it reaches along a cosine", 0, 1}};
}

Teacher resolve_teacher(Settings& settings, double momentum, double final_momentum) {
  return {cosine_schedule(settings.real("teacher-momentum", momentum),
                          settings.real("final-teacher-momentum", final_momentum))};
}

SettingSpecs optimizer_settings() {
  using enum SettingSpec::Type;
  using enum SettingSpec::Role;
  return {
      {.name = "optimizer",
       .type = text,
       .role = result,
       .help =
           "sgd and lars have a momentum of 0.9, and adam and adamw betas of 0.9 and 0.999; a ViT's default is adamw",
       .choices = {"sgd", "lars", "adam", "adamw"}},
      {"weight-decay", real, result,
       "For sgd on every tensor (0.0005), and otherwise on filters and matrices: lars 1e-6, adam 0, adamw 0.05"},
      {"final-weight-decay", real, result, "Move the weight decay to this along a cosine; default: it stays"},
      {"clip-norm", real, result,
       "Scale a longer gradient to this length; default: 1 for a ViT, and otherwise 0, which is no clipping"}};
}

Descent resolve_descent(Settings& settings, const Model& model, const DescentDefaults& defaults) {
  using enum OptimizerOptions::Kind;
  const std::string name = settings.text("optimizer", model.is_transformer() ? "adamw" : defaults.optimizer);
  const std::map<std::string, std::pair<OptimizerOptions::Kind, double>> kinds_and_decays{
      {"sgd", {sgd, 5e-4}}, {"lars", {sgd, 1e-6}}, {"adam", {adam, 0}}, {"adamw", {adamw, adamw_weight_decay}}};
  const auto [kind, usual_decay] = kinds_and_decays.at(name);

  Descent descent{{.kind = kind, .trust = defaults.trust}};
  double decay = settings.real("weight-decay", defaults.weight_decay.value_or(usual_decay));
  if (settings.given("final-weight-decay") || defaults.final_weight_decay) {
    // A decay of the user's own stays as it is.
    const double last = settings.given("weight-decay") ? decay : defaults.final_weight_decay.value_or(0);
    descent.decay = cosine_schedule(std::exchange(decay, 1), settings.real("final-weight-decay", last));
  }
  if (settings.given("clip-norm") || model.is_transformer() || defaults.clip_norm) {
    descent.optimizer.clip_norm = settings.real("clip-norm", defaults.clip_norm.value_or(adamw_clip_norm));
  }
  descent.optimizer.rule =
      name == "sgd" && !defaults.spares_biases ? decay_all(decay) : decay_weights(decay, name == "lars");
  return descent;
}

double usual_rate(Settings& settings, const Model& model, int64_t batch) {
  if (has_transformer_rates(settings, model)) return adamw_rate(settings, batch);
  const std::string name = settings.identity().at("optimizer");
  const auto images = static_cast<double>(batch);
  if (name == "sgd") return 0.06 * images / 256;
  return name == "lars" ? 0.075 * std::sqrt(images) : 1e-3 * std::sqrt(images / 256);
}

Student::Student(State& state, DType precision, const Descent& descent)
    : descent_(descent),
      parameters_(state, delivers_teacher(descent) ? "student" : "encoder", precision, "encoder"),
      teacher_(teacher_of(state, parameters_, descent)),
      optimizer_(state, parameters_, descent.optimizer, teacher_) {}

const Parameters& Student::teacher() const {
  if (!teacher_) throw std::invalid_argument("the method has no teacher.");
  return *teacher_;
}

const Parameters& Student::delivered() const { return delivers_teacher(descent_) ? teacher() : parameters_; }

Update Student::minimize(const Tensor& loss, const Tensor& rate, const ScheduledInput& scheduled) const {
  Scheduled now{rate};
  if (descent_.decay) now.decay = scheduled(descent_.decay);
  if (descent_.late_rate) now.late_rate = scheduled(descent_.late_rate);
  if (descent_.teacher) {
    now.ema_rate =
        scheduled([momentum = descent_.teacher->momentum](double progress) { return 1 - momentum(progress); });
  }
  return optimizer_.minimize(loss, now);
}

}  // namespace tacit
