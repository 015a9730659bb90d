// Numbers that change over a run: the learning rate, and others by the run's progress.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace tacit {

// A value for each share of the run, from 0 at its first step to 1 after its last.
using ValueSchedule = std::function<double(double progress)>;

// Half a cosine wave. It is exactly constant where the two are equal.
ValueSchedule cosine_schedule(double first, double last);

struct RateSchedule {
  enum class Decay : uint8_t {
    steps,                // Multiplied by `drop_factor` at each drop.
    exponential,          // Level until the first drop, and then falling geometrically to a thousandth.
    cosine,               // From the first step to `end`, set at every step.
    cosine_by_epoch,      // The same curve, set once an epoch.
    cosine_after_warmup,  // From the end of the warm-up to `end`, set at every step.
    piecewise,            // Multiplied by `drop_factor` after each of `drop_steps`.
    one_cycle,  // A line from a 25th of the peak up to it, over a fifth of `cycle_steps`, and one back over the rest.
  };

  Decay decay;
  double peak;
  int64_t epochs, steps_per_epoch;
  // Over the first epochs, the peak is replaced by a line that climbs to it from `start`.
  double warmup_epochs = 0, start = 0;
  double end = 0;
  std::vector<int> drops{60, 80};    // In percent of the epochs. Each waits for an epoch to begin.
  int64_t steps = 0;                 // If not 0, the curve of all the epochs is fitted into this many steps.
  std::vector<int64_t> drop_epochs;  // If any, in place of `drops`: after this many whole epochs each.
  double drop_factor = 0.1;
  // For the last two kinds, which count steps from `start_steps` and know no epochs.
  int64_t start_steps = 0, cycle_steps = 0;
  std::vector<int64_t> drop_steps;

  int64_t total_steps() const { return steps > 0 ? steps : epochs * steps_per_epoch; }
  // Steps count from 0.
  double at(int64_t step) const;
};

}  // namespace tacit
