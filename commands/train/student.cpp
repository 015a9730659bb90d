// The last rung of --small.
#include <fmt/core.h>

#include "commands/train/candidates.h"
#include "commands/train/rungs.h"
#include "commands/train/start.h"
#include "dist/together.h"
#include "methods/distill/distill.h"

namespace tacit {
namespace {

// A few thousand photographs teach a network from scratch far less than it then knows already.
constexpr const char* student_of_photographs = "hf:timm/resnet18.a1_in1k";

void choose_student(Ladder& ladder, Settings& settings) {
  pass_flags(ladder, {"arch", "arch-options", "width", "stem"}, settings);
  if (settings.given("arch") || settings.given("width") || is_small(ladder.pool.images->typical_size())) return;
  ladder.observer.note(fmt::format("start   {}, pretrained on ImageNet (Apache-2.0)", student_of_photographs));
  const auto failure = try_to_give(settings, "init", student_of_photographs, ladder.world, ladder.observer);
  if (failure) ladder.observer.note("        the student starts from scratch, as that cannot be had: " + *failure);
}

}  // namespace

// On a CPU the student learns the features that the ladder has. A GPU has time to run the teacher on every view.
void distil_the_best(Ladder& ladder) {
  Rung rung{.name = "student",
            .what = "a small network that has learnt the best rung's features",
            .taken = true,
            .reason = "--small asks for it"};
  const double seconds =
      ladder.memos.decide("student-seconds", std::max(0.9 * ladder.seconds_left() - ladder.seconds_for_a_head, 1.));
  const bool on_gpu = ladder.memos.decide("student-on-gpu", ladder.budget.gpu ? 1 : 0) != 0;
  const int folds = ladder.best.fit ? static_cast<int>(ladder.best.fit->heads.size()) - 1 : 0;
  const Candidate student = trained_candidate(ladder, rung, folds, [&] {
    Features known = ladder.best.network->store.first(ladder.sample);
    known.values = gather(ladder.world, known.values);
    Method method = on_gpu ? distill_method() : distill_method_on(known);
    method.open = [images = ladder.pool.images](Settings& /*settings*/) { return Splits{images}; };
    Settings settings = rung_settings(ladder, method, rung.name);
    settings.give("minutes", to_text(seconds / 60), "the student's --minutes");
    if (on_gpu) settings.give("teacher", file_of_the_best(ladder), "the student's --teacher");
    const bool begun = ladder.world.ranks().rank == 0 && !saved_steps(settings.path("logdir")).empty();
    if (on_all_ranks(ladder.world, !begun)) choose_student(ladder, settings);
    require_finished(ladder, method.run(method, settings, ladder.world, ladder.observer));
  });
  ladder.offer(rung, student);
}

}  // namespace tacit
