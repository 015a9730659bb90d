// A recipe's step, compiled for a session's device and fed by its loader. Training and benchmarks both run this.
#pragma once

#include "train/recipe.h"

namespace tacit {

class StepRunner {
 public:
  // Declares the learner's state, and allocates none of it. Throws InputError, with a batch that
  // would fit, if the device is too small. A `profiler` stands in for the session's back end.
  StepRunner(const Session& session, const Recipe& recipe, Learner& learner, const State& state, uint64_t seed,
             int64_t first_step, Backend* profiler = nullptr);

  const std::vector<std::string>& metric_names() const { return metric_names_; }
  const Trace& trace() const { return program_->trace(); }
  bool data_is_on_device() const { return inputs_->resident(); }

  // Returns the seconds spent waiting for data. Two steps may be in flight.
  double launch();
  int in_flight() const { return program_->in_flight(); }

  struct Outcome {
    NamedValues metrics;  // Means over ranks.
    bool applied;         // False if a gradient was not finite, and the weights are as they were.
  };
  // Waits for the oldest step.
  Outcome collect();

 private:
  size_t device_bytes(const Session& session) const;

  std::optional<Graph> graph_;
  std::optional<StepInputs> inputs_;
  std::optional<Program> program_;
  std::vector<std::string> metric_names_;
};

// The step's metrics and its `applied` flag as one vector of means over ranks: one collective, one read-back.
Tensor pack_metrics(const TracedStep& step, std::vector<std::string>& names);

}  // namespace tacit
