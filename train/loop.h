// The steps of a training, and what happens between them.
#pragma once

#include "dist/watchdog.h"
#include "train/health.h"
#include "train/run_record.h"
#include "train/step_runner.h"
#include "train/trainer.h"

namespace tacit {

// By the clock, unless steps or epochs are given.
struct SavePolicy {
  int64_t every_steps, every_epochs;
  double every_minutes;
};

struct LoopOptions {
  uint64_t seed;
  int64_t last_step;
  SavePolicy saves;
  bool scored;
};

// A run that is ready for its next step.
struct Training {
  const Session& session;
  const Recipe& recipe;
  const Learner& learner;
  const State& state;
  StepRunner& runner;
  RunRecord& record;
  Watchdog& watchdog;
  HealthMonitor& health;
};

// Steps until the last one or a signal, and returns when that step's checkpoint is on the disk.
// `result` has scores if they were due at the last step, and no path.
void run_steps(const Training& training, const LoopOptions& options, TrainingResult& result);

}  // namespace tacit
