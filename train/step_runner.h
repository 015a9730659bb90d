// A recipe's step, compiled for a session's device and fed by its loader. Training and benchmarks both run this.
#pragma once

#include "train/recipe.h"

namespace tacit {

class StepRunner {
 public:
  // Declares the learner's state, and allocates none of it. Throws InputError, with a batch that
  // would fit, if the device is too small. A `profiler` stands in for the session's back end. The
  // arguments must outlive it.
  StepRunner(const Session& session, const Recipe& recipe, Learner& learner, const State& state, uint64_t seed,
             int64_t first_step, Backend* profiler = nullptr);

  const std::vector<std::string>& metric_names() const { return metric_names_; }
  const Trace& trace() const { return program_->trace(); }
  bool data_is_on_device() const { return inputs_->resident(); }

  // Whether the next step has views of another size. It then needs `begin_phase` first, with no step in flight.
  bool phase_is_over() const;
  void begin_phase();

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
  std::vector<Stream> streams_in(int phase) const;
  void compile(const std::vector<Stream>& streams, const std::vector<StreamCache>& caches);
  void compile_on_noise(int phase);
  void compile_phase();
  std::vector<StreamCache> open_caches(const std::vector<Stream>& streams) const;
  size_t state_bytes() const;
  size_t device_bytes() const;

  const Session& session_;
  const Recipe& recipe_;
  Learner& learner_;
  const State& state_;
  Backend& backend_;
  uint64_t seed_;
  int64_t step_;  // The next to be launched.
  int phase_ = 0;
  bool allocated_ = false;  // Whether the state has its memory by now.
  std::optional<Graph> graph_;
  std::optional<StepInputs> inputs_;
  std::optional<Program> program_;
  std::vector<std::string> metric_names_;
};

// The step's metrics and its `applied` flag as one vector of means over ranks: one collective, one read-back.
Tensor pack_metrics(const TracedStep& step, std::vector<std::string>& names);

}  // namespace tacit
