#include "train/step_time.h"

#include <algorithm>
#include <chrono>

#include "dist/together.h"
#include "train/step_runner.h"

namespace tacit {
namespace {

// In the first phase, for however many steps.
double time_of_first_steps(const Session& session, const Recipe& recipe, double timed_seconds) {
  State state(*session.backend);
  const auto learner = recipe.make_learner(state, session.precision);
  StepRunner runner(session, recipe, *learner, state, 0, 0);
  state.write(state.initial_values(0));
  const auto step = [&] {
    runner.launch();
    runner.collect();
  };
  const bool one_ahead = session.backend->asynchronous();  // As in training.
  if (one_ahead) runner.launch();
  step();
  if (one_ahead) step();

  const auto start = std::chrono::steady_clock::now();
  double seconds = 0;
  int steps = 0;
  for (; seconds < timed_seconds; ++steps) {
    step();
    const std::chrono::duration<double> mine = std::chrono::steady_clock::now() - start;
    seconds = std::ranges::max(gather(session.world, std::vector{mine.count()}));
  }
  if (one_ahead) runner.collect();
  return seconds / steps;
}

}  // namespace

double seconds_per_step(const Session& session, const Recipe& recipe, double timed_seconds) {
  double total = 0;
  for (int phase = 0; phase < recipe.phases(); ++phase) {
    Recipe part = recipe;
    if (!recipe.view_scales.empty()) part.view_scales = {recipe.view_scales[phase]};
    total += time_of_first_steps(session, part, timed_seconds / recipe.phases());
  }
  return total / recipe.phases();
}

}  // namespace tacit
