#include "train/loop.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <deque>
#include <utility>

#include "dist/together.h"
#include "run/scores.h"
#include "train/bad_tensor.h"
#include "train/summaries.h"

namespace tacit {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

bool is_multiple(int64_t step, int64_t period) { return period > 0 && step % period == 0; }

std::optional<double> loss_scale_in(const NamedValues& metrics) {
  const auto scale = std::ranges::find(metrics, "loss_scale", &NamedValues::value_type::first);
  return scale == metrics.end() ? std::nullopt : std::optional(scale->second);
}

// The mean pixels in the views of the steps from `step` up to `end`, as a multiple of that step's.
double later_cost(const Recipe& recipe, int64_t step, int64_t end) {
  const std::vector<double>& scales = recipe.view_scales;
  if (scales.empty()) return 1;
  const auto start_of = [&](int phase) {
    return std::clamp(ceil_div(phase * recipe.schedule.total_steps(), recipe.phases()), step, end);
  };
  double pixels = 0;
  for (int phase = 0; phase < recipe.phases(); ++phase) {
    pixels += static_cast<double>(start_of(phase + 1) - start_of(phase)) * scales[phase] * scales[phase];
  }
  return pixels / static_cast<double>(end - step) / std::pow(scales[recipe.phase_at(step)], 2);
}

// What any one rank can ask of all.
struct Requests {
  int signal, save;
};

Requests of_any_rank(Communicator& world, Requests mine) {
  std::vector<Requests> all(world.ranks().count);
  world.all_gather(std::as_bytes(std::span(&mine, 1)), reinterpret_cast<std::byte*>(all.data()));
  for (const Requests& theirs : all) mine = {std::max(mine.signal, theirs.signal), std::max(mine.save, theirs.save)};
  return mine;
}

// Runs steps one ahead of their results, so that a GPU never waits for the host.
class Loop : Training {
 public:
  Loop(const Training& training, const LoopOptions& options) : Training(training), options_(options) {}

  void run(TrainingResult& result) {
    session.observer.steps_begin();
    last_save_ = mark_ = Clock::now();
    for (int64_t step = finished_; step < options_.last_step && signal_ == 0;) {
      if (runner.phase_is_over()) begin_phase();
      waits_.push_back(runner.launch());
      ++step;
      if (runner.in_flight() == 2 || !session.backend->asynchronous()) finish_step();

      const Requests requests = of_any_rank(session.world, {session.observer.stop_signal(), wants_save(step)});
      signal_ = requests.signal;
      const bool save = requests.save != 0 || signal_ != 0 || step == options_.last_step;
      if (save || summaries_due(step) || scores_due(step) || health.due(step) || health.is_behind()) pause(save);
      watchdog.expect_progress(true);  // Not before, as the first step also chooses its kernels.
    }
    watchdog.expect_progress(false);
    record.finish_saving();
    result.signal = of_any_rank(session.world, {session.observer.stop_signal(), 0}).signal;
    session.observer.steps_end();
    result.step = finished_;
    result.loss = loss_;
    result.scores = last_scores_;
    result.images_per_s = timed_seconds_ > 0 ? timed_images_ / timed_seconds_ : 0;
  }

 private:
  // Rank 0 decides, as it has the disk. By the clock, a save never waits for the one before; and an epoch's end
  // is a natural place for it, unless epochs are so short that saving would take over.
  bool wants_save(int64_t step) {
    if (session.world.ranks().rank != 0) return false;
    const bool busy = record.still_saving(), epoch_ends = is_multiple(step, steps_per_epoch_);
    const SavePolicy& policy = options_.saves;
    if (epoch_ends && recipe.checkpoint_names) return true;
    if (policy.every_steps > 0 || policy.every_epochs > 0) {
      return is_multiple(step, policy.every_steps) || is_multiple(step, policy.every_epochs * steps_per_epoch_);
    }
    const double seconds = seconds_since(last_save_);
    return !busy && (seconds >= 60 * policy.every_minutes || (epoch_ends && seconds >= 30));
  }

  bool summaries_due(int64_t step) const {
    return !record.path().empty() && tacit::summaries_due(step, recipe.schedule.total_steps());
  }

  bool scores_due(int64_t step) const {
    return options_.scored &&
           (is_multiple(step, recipe.score_epochs * steps_per_epoch_) || is_multiple(step, recipe.score_steps));
  }

  // All that needs the state to stand still. The save comes last, so that a kill leaves no gap in a log.
  void pause(bool save) {
    while (runner.in_flight() > 0) finish_step();
    watchdog.expect_progress(false);
    health.catch_up();
    if (summaries_due(finished_)) summarise();
    if (health.due(finished_) || finished_ == options_.last_step) health.look(finished_);
    if (scores_due(finished_)) score();
    if (finished_ == options_.last_step) {
      record.save(state, finished_, loss_, record.path().empty() ? NamedArrays() : learner.derived_tensors(session));
    } else if (save) {
      record.start_saving(state, finished_, loss_);
      last_save_ = Clock::now();
    }
    barrier(session.world);  // Or a rank with less to do here would take the wait for a hang.
    mark_ = Clock::now();
  }

  void begin_phase() {
    while (runner.in_flight() > 0) finish_step();
    watchdog.expect_progress(false);
    runner.begin_phase();
    mark_ = Clock::now();
  }

  void summarise() {
    NamedArrays pictures = learner.pictures(session);
    if (EventLog* events = record.events()) {
      log_pictures(*events, finished_, std::move(pictures), recipe.streams, options_.seed);
      log_histograms(*events, finished_, *session.backend, state, scale_used_);
    }
  }

  void score() {
    const Scores scores = learner.score(session);
    const bool by_epoch = recipe.score_epochs > 0;
    by_epoch ? record.log_epoch(scores, finished_) : record.log(scores, finished_);
    if (finished_ == options_.last_step) {
      last_scores_ = scores;
    } else {
      tell_scores(session.observer, scores,
                  by_epoch ? fmt::format("after epoch {}", finished_ / steps_per_epoch_)
                           : fmt::format("at step {}", finished_));
    }
  }

  void finish_step() {
    const StepRunner::Outcome outcome = runner.collect();
    Progress progress{.step = finished_ + 1,
                      .last_step = options_.last_step,
                      .epoch = finished_ / steps_per_epoch_ + 1,
                      .epochs = ceil_div(recipe.schedule.total_steps(), steps_per_epoch_),
                      .rate = recipe.schedule.at(finished_),
                      .metrics = outcome.metrics,
                      .images = static_cast<double>(recipe.batch()),
                      .seconds = seconds_since(std::exchange(mark_, Clock::now())),
                      .seconds_waiting = waits_.front(),
                      .later_cost = later_cost(recipe, finished_, options_.last_step)};
    waits_.pop_front();
    require_finite(outcome, progress.step);
    if (finished_++ == first_step_ + 1) timed_images_ = timed_seconds_ = 0;  // The first step warms up.
    timed_images_ += progress.images;
    timed_seconds_ += progress.seconds;
    if (outcome.applied) loss_ = outcome.metrics[0].second;
    if (const auto next = loss_scale_in(outcome.metrics)) {
      scale_used_ = next_scale_.value_or(outcome.applied ? *next : 2 * *next);
      next_scale_ = next;
    }
    watchdog.set_step(finished_);
    record.log(progress, outcome.applied);
    health.observe(progress);
    session.observer.progress(progress);
  }

  // In fp16 an overflow is routine: the step is skipped, until the loss scale has nowhere left to go.
  void require_finite(const StepRunner::Outcome& outcome, int64_t step) const {
    const bool finite_loss = std::isfinite(outcome.metrics[0].second);
    if ((outcome.applied && finite_loss) || loss_scale_in(outcome.metrics).value_or(0) >= 1) return;
    throw Shared<std::runtime_error>(
        fmt::format("{} is not finite at step {}, and is the first tensor that is not. Earlier checkpoints are as "
                    "they were. Start again with a lower --lr and a new --logdir.",
                    first_bad_tensor(*session.backend, state, outcome.metrics[0].second), step));
  }

  const LoopOptions options_;
  const int64_t steps_per_epoch_ = recipe.schedule.steps_per_epoch, first_step_ = record.step();
  int64_t finished_ = first_step_;
  int signal_ = 0;
  Scores last_scores_;
  double loss_ = record.loss(), timed_images_ = 0, timed_seconds_ = 0;
  double scale_used_ = 1;             // By the last step's loss.
  std::optional<double> next_scale_;  // What that step reported.
  std::deque<double> waits_;          // One for each step in flight.
  Clock::time_point mark_, last_save_;
};

}  // namespace

void run_steps(const Training& training, const LoopOptions& options, TrainingResult& result) {
  Loop(training, options).run(result);
}

}  // namespace tacit
