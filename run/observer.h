// How a run speaks to whoever started it. The library itself never prints.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tacit {

// Named numbers, in the order to show them.
using NamedValues = std::vector<std::pair<std::string, double>>;

// How well a model does.
struct Score {
  std::string name;
  double value;
  NamedValues parts;  // The same measure in detail, such as for each class.
  bool percent = true;
};
using Scores = std::vector<Score>;

// One finished step.
struct Progress {
  int64_t step, last_step;  // Counted from 1; the run stops after `last_step`.
  int64_t epoch, epochs;    // Counted from 1.
  double rate;
  NamedValues metrics;  // Means over ranks, starting with the loss.
  double images, seconds;
  double seconds_waiting;  // For data.
  // Since the epoch began, and over a resume too.
  NamedValues epoch_means;
  double later_cost = 1;  // How many times as long as this one the remaining steps will take, on average.
};

// How far some long work other than training has come.
struct WorkDone {
  std::string_view what;  // As in "embedding images".
  int64_t done, total;
  double seconds;  // Since it began.
};

class Observer {
 public:
  virtual ~Observer() = default;

  // The same on all ranks.
  virtual void note(const std::string& /*text*/) {}
  virtual void progress(const Progress& /*progress*/) {}
  // From the one rank that has seen the problem.
  virtual void warn(const std::string& /*text*/) {}

  // Another rank has died or hangs, so this one may never return from the collective that it is in. Called on
  // another thread, to end the process. Just one rank is given the reason; the others get an empty one.
  virtual void abandon(const std::string& /*reason*/) {}

  // Between these two, `stop_signal` is polled at each step. Other than 0, it makes all ranks save and stop.
  virtual void steps_begin() {}
  virtual void steps_end() {}
  virtual int stop_signal() { return 0; }
  // Called after each piece of such work. A lone rank may throw from here, to give the work up.
  virtual void working(const WorkDone& /*work*/) {}

  // The cudaStream_t that a GPU's work should go to, or null for one of tacit's own.
  virtual void* cuda_stream() const { return nullptr; }
};

}  // namespace tacit
