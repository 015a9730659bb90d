#include "methods/distill/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "evaluate/knn.h"
#include "methods/common/transformer_defaults.h"
#include "methods/distill/recipe.h"
#include "methods/network_choice.h"
#include "models/architecture.h"
#include "train/health.h"
#include "weights/traced_trunk.h"

namespace tacit {
namespace {

constexpr double stored_share = 0.45;          // Of the budget, that stored features may take.
constexpr double least_teacher_gflop = 50000;  // What they may always take where there is no budget.
constexpr double slowdown = 1.08;              // Of a long run of steps, over the few seconds of them that were timed.
constexpr int64_t least_taught = 256;

// A step's cost in forward passes. A gentle one goes backward through only the last stages.
double student_passes(Settings& settings) { return adapts_gently(settings) ? 1.5 : 3; }

struct TeacherSize {
  ImageSize size;
  double gflop;  // For one image.
};

TeacherSize teacher_at(ModelSpec teacher, ImageSize size) {
  teacher.image_size = size;
  return {size, gflop_per_image(Model(teacher))};
}

// The sizes to choose from, the largest first. Below the last, a teacher loses more than further images make up for.
std::vector<TeacherSize> teacher_sizes(Settings settings, const ModelSpec& teacher) {
  const ImageSize own = resolve_teacher_size(settings, teacher);
  std::vector sizes{teacher_at(teacher, own)};
  if (settings.given("teacher-size") || architecture_of(teacher.arch).one_image_size) return sizes;
  for (const int side : {224, 168, 140}) {
    const double scale = side / std::sqrt(static_cast<double>(own.pixels()));
    const auto scaled = [&](int pixels) { return static_cast<int>(std::lround(pixels * scale)); };
    const ImageSize size = in_whole_patches({scaled(own.height), scaled(own.width)}, Model(teacher).trunk.patch);
    if (size.pixels() < sizes.back().size.pixels()) sizes.push_back(teacher_at(teacher, size));
  }
  return sizes;
}

// Or the smallest, if none costs so little.
TeacherSize largest_within(const std::vector<TeacherSize>& sizes, double gflop) {
  const auto found = std::ranges::find_if(sizes, [&](const TeacherSize& size) { return size.gflop <= gflop; });
  return found == sizes.end() ? sizes.back() : *found;
}

// The images that the student is shown in a run of --epochs or --steps.
double images_shown(Settings settings, const Dataset& images) {
  if (!settings.given("steps")) return static_cast<double>(settings.integer("epochs", 1) * images.size());
  return static_cast<double>(settings.integer("steps", 1) * settings.integer("batch", student_batch));
}

void choose_teacher_size(Planning& plan, const TeacherSize& chosen, const std::string& reason) {
  plan.choose("teacher-size", to_string(chosen.size));
  plan.say("teacher size", plan.because("teacher-size", to_string(chosen.size), reason));
}

// Larger than a CPU's, if a pass over the images that are learnt still takes 16 steps.
void choose_gpu_batch(Planning& plan, const Model& student, int64_t most_taught) {
  const auto fitting = static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(plan.images.size(), most_taught) / 16));
  if (fitting > student_batch) plan.choose("batch", std::min({fitting, int64_t{256}, batch_limit(student)}));
}

void plan_stored(Planning& plan, const std::vector<TeacherSize>& sizes, double student_gflop) {
  Settings& settings = plan.settings;
  const bool budgeted = settings.given("minutes");
  const double shown = budgeted ? INFINITY : images_shown(settings, plan.images);
  const double allowed =
      budgeted ? stored_share * plan.budget.inference_gflop() : std::max(least_teacher_gflop, shown * student_gflop);
  const auto images = static_cast<double>(plan.images.size());
  double count = std::min(images, settings.given("teacher-images") ? settings.integer("teacher-images", 0) : shown);
  const TeacherSize chosen = largest_within(sizes, allowed / count);
  if (!settings.given("teacher-images")) {
    if (budgeted) count = std::min(count, allowed / chosen.gflop);
    count = std::min<double>(images,
                             std::max<double>(count, std::max(least_taught, Settings(settings).integer("batch", 0))));
  }
  choose_teacher_size(plan, chosen,
                      count * chosen.gflop > 0.99 * allowed && chosen.size == sizes.back().size
                          ? "the least at which it still teaches well"
                          : "the largest that there is time for");
  plan.choose("teacher-images", static_cast<int64_t>(count));
  plan.say("teacher images",
           plan.because("teacher-images", fmt::format("{} of {}", static_cast<int64_t>(count), images),
                        count == images ? "as there is time for all" : "drawn at random"));
}

}  // namespace

void plan_teaching(Planning& plan, const FrozenTeacher& teacher) {
  Settings& settings = plan.settings;
  const bool budgeted = settings.given("minutes");
  if (budgeted) choose_network(plan, student_passes(settings) + 1);
  Settings trial = settings;
  const Model model = resolve_student(trial, &plan.images);
  if (plan.budget.gpu) {
    choose_gpu_batch(plan, model,
                     teacher.network ? trial.integer("teacher-images", INT32_MAX) : teacher.features().shape[0]);
  }
  if (!teacher.network) return;

  const double student = student_passes(settings) * gflop_per_image(model);
  const std::vector<TeacherSize> sizes = teacher_sizes(settings, *teacher.network);
  // A live teacher has something new to say of every view, and is worth its cost if the student still sees enough.
  const double views = std::min((is_pretrained(settings) ? 20. : 50.) * static_cast<double>(plan.images.size()), 1e6);
  const double spare = budgeted ? plan.budget.gflop / views - student : plan.budget.gpu ? INFINITY : 0;
  const TeacherSize live = largest_within(sizes, std::max(spare, student));
  const bool affordable = live.gflop <= std::max(spare, student), patches = learns_patches(trial);
  plan.choose("teaching", patches || (affordable && !settings.given("teacher-images")) ? "live" : "stored");
  const bool is_live = has_live_teacher(settings);
  plan.say("teaching", plan.because("teaching", is_live ? "live" : "stored",
                                    patches      ? "as patches are too many to store"
                                    : is_live    ? "as this device has time to run the teacher at every step"
                                    : affordable ? "for --teacher-images"
                                                 : "as the teacher would take most of the time of every step"));
  if (!is_live) return plan_stored(plan, sizes, student);
  choose_teacher_size(plan, live,
                      live.size == sizes.front().size ? "its own" : "to leave the student its share of the time");
}

void plan_length(Planning& plan, const Recipe& recipe, const FrozenTeacher& teacher, double step_seconds,
                 double spent) {
  Settings settings = plan.settings;
  const double student = gflop_per_image(Model(recipe.model));
  const double live =
      teacher.network ? teacher_at(*teacher.network, resolve_teacher_size(settings, *teacher.network)).gflop : 0;
  const double pass =
      step_seconds / static_cast<double>(recipe.batch()) * student / (student_passes(settings) * student + live);
  // A health check comes at each end, and between them every 100 steps or twenty times.
  const auto checks = 2 + static_cast<int64_t>(std::min(plan.budget.seconds / step_seconds / 100, 20.));
  int64_t passes = checks * std::min(health_sample_size, plan.images.size());
  if (!settings.flag("no-score")) {
    for (const DatasetPtr& set : scorable_part(recipe.data).sets()) passes += 2 * set->size();  // Before and after.
  }
  const double seconds = plan.budget.seconds, left = seconds - spent - pass * static_cast<double>(passes);

  const int64_t per_epoch = recipe.schedule.steps_per_epoch;
  const auto most = static_cast<double>(std::min<int64_t>(Planning::most_epochs * per_epoch, INT32_MAX));
  const double steps = std::floor(std::clamp(std::max(left / slowdown, seconds / 4) / step_seconds, 1., most));
  plan.choose("steps", static_cast<int64_t>(steps));
  plan.say("length", fmt::format("{} steps of {:.2g} s, or {:.3g} epochs, {} {}", steps, step_seconds,
                                 steps / static_cast<double>(per_epoch),
                                 steps == most        ? "which is plenty, and needs less than"
                                 : left < seconds / 4 ? "though with the teacher and the scores that is more than"
                                                      : "to fill the rest of",
                                 duration_in_words(seconds)));
}

}  // namespace tacit
