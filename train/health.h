// Looks at a training now and then, and says whether it is learning. It changes no state.
#pragma once

#include <deque>

#include "train/recipe.h"
#include "train/verdict.h"

namespace tacit {

inline constexpr int64_t health_sample_size = 256;
inline constexpr int64_t health_loss_steps = 20;  // That a check's loss is the mean of.

// Completes a check of this recipe's run with its chance level and its verdict.
HealthCheck judged(HealthCheck check, const Recipe& recipe, const std::vector<HealthCheck>& earlier, bool pretrained,
                   bool scored);

// All ranks make every call together, with no step in flight but for `observe` and `due`.
// It does nothing for --fake, or where the trunk is not trained. A run without a trunk is only concluded.
class HealthMonitor {
 public:
  struct Run {
    std::filesystem::path folder;
    int64_t first_step;
    bool pretrained, scored;
    decltype(Trainable::explain) explain;
    NamedArrays start;  // The encoder at step 0.
  };
  // Takes up the run's checks as far as its first step. The scores of step 0 are logged by now.
  HealthMonitor(const Session& session, const Recipe& recipe, const Learner& learner, Run run);

  void observe(const Progress& progress);
  // At steps 100, 200, 400 and so on, and then twenty times in the schedule.
  bool due(int64_t step) const;
  // The check of step 0 waits until after the first step, so that training starts sooner. It must come before any other
  // check, and before a save.
  bool is_behind() const { return sample_ && checks_.empty() && run_.first_step == 0; }
  void catch_up();
  // Takes and records a check. It speaks when a fault appears.
  void look(int64_t step);
  // After the launch's last step: holds its scores against the start's, and gives the verdict.
  void conclude(int64_t step, const Scores& scores, const Scores& baselines);

  // The newest check's, by name. Empty if there is none.
  std::string verdict() const { return checks_.empty() ? "" : name_of(checks_.back().verdict); }

 private:
  void look_at(int64_t step, const NamedArrays& weights);
  void record(const HealthCheck& check);
  void speak(bool last);

  const Session& session_;
  const Recipe& recipe_;
  const Parameters* encoder_;
  Run run_;
  std::map<std::string, double> start_scores_;  // On rank 0, which does the judging.
  DatasetPtr sample_;                           // Null if there is nothing to do.
  std::vector<HealthCheck> checks_;
  std::deque<double> recent_losses_, recent_varieties_;
  int64_t last_step_ = -1;
  Verdict warned_of_ = Verdict::undecided;
};

}  // namespace tacit
