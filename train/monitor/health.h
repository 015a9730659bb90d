// Looks at a training now and then, and says whether it is learning. It changes no state.
#pragma once

#include <deque>

#include "train/method.h"
#include "train/monitor/verdict.h"

namespace tacit {

inline constexpr int64_t health_sample_size = 256;
inline constexpr int64_t health_loss_steps = 20;  // That a reading's loss is the mean of.

// Completes a reading of this recipe's run with its chance level and its verdict.
Reading judged(Reading reading, const Recipe& recipe, const std::vector<Reading>& earlier, bool pretrained,
               bool scored);

// All ranks make every call together, with no step in flight but for `observe` and `due`.
// It does nothing for --fake, or where the trunk is not trained. A dense run is only concluded.
class HealthMonitor {
 public:
  struct Run {
    std::filesystem::path folder;
    int64_t first_step;
    bool pretrained, scored;
  };
  // Takes up the run's readings as far as its first step, or takes the first. The scores of step 0 are logged by now.
  HealthMonitor(const Session& session, const Recipe& recipe, const Learner& learner, Run run);

  void observe(const Progress& progress);
  // At steps 100, 200, 400 and so on, and then twenty times in the schedule.
  bool due(int64_t step) const;
  // Takes and records a reading. It speaks when a fault appears.
  void check(int64_t step);
  // After the launch's last step: holds its scores against the start's, and gives the verdict.
  void conclude(int64_t step, const Scores& scores);

  // The newest reading's, by name. Empty if there is none.
  std::string verdict() const { return readings_.empty() ? "" : name_of(readings_.back().verdict); }

 private:
  void record(const Reading& reading);
  void speak(bool last);

  const Session& session_;
  const Recipe& recipe_;
  const Parameters* encoder_;
  Run run_;
  std::map<std::string, double> start_scores_;  // On rank 0, which does the judging.
  std::shared_ptr<const Dataset> sample_;       // Null if there is nothing to do.
  std::vector<Reading> readings_;
  std::deque<double> recent_losses_;
  int64_t last_step_ = -1;
  Verdict warned_of_ = Verdict::undecided;
};

}  // namespace tacit
