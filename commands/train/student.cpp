// The last rung of --small.
#include <fmt/core.h>

#include <algorithm>

#include "commands/report/taught_images.h"
#include "commands/train/candidates.h"
#include "commands/train/rungs.h"
#include "commands/train/start.h"
#include "dist/together.h"
#include "methods/distill/distill.h"

namespace tacit {
namespace {

// A few thousand photographs teach a network from scratch far less than it then knows already.
constexpr const char* student_of_photographs = "hf:timm/resnet18.a1_in1k";
// With more, a CPU has no time to run the teacher on every view, and the student learns the ladder's features.
constexpr int64_t most_for_a_live_teacher = 1000;

// The folds that it is scored on: all that the teacher was, if the student can do without so many images.
int folds_to_score(const Ladder& ladder) {
  if (!ladder.best.fit) return 0;
  const int folds = static_cast<int>(ladder.best.fit->heads.size()) - 1;
  return 5 * ladder.pool.labelled <= ladder.sample ? folds : std::min(folds, 1);
}

// By position in the pool. A student gives an image that it has learnt its teacher's class, so it sees none that it is
// scored on, and no copy of one.
std::vector<bool> withheld_images(const Ladder& ladder, int scored_folds) {
  const DatasetPtr& images = ladder.pool.images;
  std::vector<bool> withheld(images->size());
  if (scored_folds == 0) return withheld;
  const std::vector<int> fold_of = ladder.folds().fold_of;
  std::vector<int64_t> scored;
  for (size_t row = 0; row < fold_of.size(); ++row) {
    if (fold_of[row] == Folds::none || fold_of[row] >= scored_folds) continue;
    scored.push_back(ladder.best.network->store.all().indices[row]);
  }
  TaughtImages alike(subset(images, scored));
  for (int64_t position = 0; position < images->size(); ++position)
    withheld[position] = alike.include(*images, position);
  return withheld;
}

Method distillation_of(Ladder& ladder, bool of_stored_features, const std::vector<bool>& withheld) {
  Method method = distill_method();
  DatasetPtr images = ladder.pool.images;
  if (of_stored_features) {
    Features known = ladder.best.network->store.first(ladder.sample);
    known.values = gather(ladder.world, known.values);
    method = distill_method_on(select_rows(std::move(known), [&](int64_t position) { return !withheld[position]; }));
  } else {
    std::vector<int64_t> taught = indices_between(0, images->size());
    std::erase_if(taught, [&](int64_t position) { return withheld[position]; });
    images = subset(images, taught);
  }
  method.open = [images](Settings& /*settings*/) { return Splits{images}; };
  return method;
}

void choose_student(Ladder& ladder, Settings& settings) {
  pass_flags(ladder, {"arch", "arch-options", "width", "stem"}, settings);
  if (settings.given("arch") || settings.given("width") || is_small(ladder.pool.images->typical_size())) return;
  ladder.observer.note(fmt::format("start   {}, pretrained on ImageNet (Apache-2.0)", student_of_photographs));
  const auto failure = try_to_give(settings, "init", student_of_photographs, ladder.world, ladder.observer);
  if (failure) ladder.observer.note("        the student starts from scratch, as that cannot be had: " + *failure);
}

}  // namespace

void distil_the_best(Ladder& ladder) {
  const Rung student{.name = "student",
                     .what = "a small network that has learnt the best rung's features",
                     .taken = true,
                     .reason = "--small asks for it"};
  const double seconds =
      ladder.memos.decide("student-seconds", std::max(0.9 * ladder.seconds_left() - ladder.seconds_for_a_head, 1.));
  const bool many = !ladder.budget.gpu && ladder.pool.images->size() > most_for_a_live_teacher;
  const bool stored = ladder.memos.decide("student-stored", many ? 1 : 0) != 0;
  const int folds = folds_to_score(ladder);
  const auto train = [&] {
    const Method method = distillation_of(ladder, stored, withheld_images(ladder, folds));
    Settings settings = rung_settings(ladder, method, student.name);
    settings.give("minutes", to_text(seconds / 60), "the student's --minutes");
    if (!stored) settings.give("teacher", file_of_the_best(ladder), "the student's --teacher");
    const bool begun = ladder.world.ranks().rank == 0 && !saved_steps(settings.path("logdir")).empty();
    if (on_all_ranks(ladder.world, !begun)) choose_student(ladder, settings);
    require_finished(ladder, method.run(method, settings, ladder.world, ladder.observer));
  };
  attempt(ladder, student, [&](Rung& rung) {
    const Candidate candidate = trained_candidate(ladder, rung, {folds}, train);
    ladder.offer(rung, candidate);
  });
}

}  // namespace tacit
