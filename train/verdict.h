// Whether a run is learning, and is better than its start. docs/report.md has the runs that the limits come from.
#pragma once

#include <cmath>
#include <filesystem>

#include "evaluate/diversity.h"

namespace tacit {

enum class Verdict : uint8_t {
  undecided,
  learning,
  no_better,
  not_learning,
  collapsed,
  identical_images,
  worse,
  drifted
};

// As in health.csv and --json.
std::string name_of(Verdict verdict);
inline bool is_warning(Verdict verdict) { return verdict > Verdict::no_better; }

// One look at a run.
struct HealthCheck {
  int64_t step = 0;
  double loss = NAN;         // The mean of the last few steps.
  double chance_loss = NAN;  // What guessing scores, once the loss can be held against that.
  int64_t images = 0;        // In the sample. A run without a trunk has none, and is judged by its error alone.
  Diversity features;
  double kept = NAN;  // From given weights: the share of the sample's nearest neighbours that are still the start's.
  // At a launch's last step: the first score, and what it must beat. They are percentages, or else errors.
  double score = NAN, bar = NAN;
  Verdict verdict = Verdict::undecided;
  double target_variety = NAN;  // For a method with such a metric: its mean over the same steps as the loss.

  bool at_chance() const;
  bool has_one_target() const;
};

struct Expectations {
  const HealthCheck* untrained = nullptr;  // At step 0, if that is known.
  bool overdue = false;                    // Whether the loss should have left its chance level by now.
  int64_t classes = 0;                     // That the method is taught, and may rightly gather its features around.
  bool pretrained = false;                 // A low loss then says nothing: the start had one too.
  bool scored = false;                     // Whether a score is to decide. Labels rightly change an image's neighbours.
  bool chance_is_collapse = false;
};

Verdict judge(const HealthCheck& check, const Expectations& expected);

// A verdict in plain sentences.
struct Explanation {
  std::string headline, evidence, remedy;  // A good run has no remedy.
};
// `metric` is the one that the check's loss is of.
Explanation explain_verdict(const HealthCheck& check, const std::string& metric);
// "cross_entropy" gives "cross-entropy".
std::string in_words(std::string metric);

// RUN/health.csv. Reading passes over what it cannot parse, and the rows after `last_step`.
std::vector<HealthCheck> read_health(const std::filesystem::path& run, int64_t last_step);
void write_health(const std::filesystem::path& run, const std::vector<HealthCheck>& checks);

}  // namespace tacit
