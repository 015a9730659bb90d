// A run's numbers over time: metrics.csv, scores.csv, and the same for TensorBoard.
#pragma once

#include <deque>
#include <map>

#include "io/row_log.h"
#include "run/observer.h"
#include "run/tensorboard.h"

namespace tacit {

// RUN/scores.csv up to `last_step`, by name and then by step. It passes over what it cannot parse.
using ScoreHistory = std::map<std::string, std::map<int64_t, double>>;
ScoreHistory read_scores(const std::filesystem::path& run, int64_t last_step);

// A metric's finite values in RUN/metrics.csv, at the last `count` steps that have one up to `last_step`.
std::deque<double> read_last_values(const std::filesystem::path& run, const std::string& metric, int64_t last_step,
                                    int64_t count);
// As that file holds it.
double as_logged(double metric);

class RunLog {
 public:
  static constexpr const char *metrics_file = "metrics.csv", *scores_file = "scores.csv";

  // Takes up the folder's logs after `step`.
  RunLog(const std::filesystem::path& folder, const std::vector<std::string>& metric_names, int64_t step);

  void add(const Progress& progress);
  // A score that the step has already is not logged again.
  void add(const Scores& scores, int64_t step);
  EventLog& events() { return events_; }

  // Any thread may call it.
  void sync();

 private:
  RowLog metrics_, scores_;
  EventLog events_;
  std::vector<std::string> columns_;
  std::set<std::string> scored_;  // "<step>,<name>"
};

}  // namespace tacit
