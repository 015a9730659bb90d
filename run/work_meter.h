// Progress and time left, for long work other than training's steps.
#pragma once

#include <chrono>
#include <optional>

#include "run/observer.h"

namespace tacit {

class WorkMeter {
 public:
  // `what` must outlive it.
  WorkMeter(Observer& observer, std::string_view what, int64_t total) : observer_(observer), work_{what, 0, total, 0} {}

  void advance(int64_t pieces = 1);

 private:
  Observer& observer_;
  WorkDone work_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Chooses what an observer shows of `WorkDone`: nothing of short work, and then a line now and then.
class WorkLines {
 public:
  explicit WorkLines(double seconds_between) : seconds_between_(seconds_between) {}

  // As in "embedding images  1200/40000  0m12s left".
  std::optional<std::string> line_for(const WorkDone& work);

 private:
  double seconds_between_;
  std::optional<std::chrono::steady_clock::time_point> shown_at_;
};

// As in "88.2 MB" or "4.5 GB".
std::string size_text(double bytes);
// As in "3m05s" or "2h10m".
std::string duration_text(double seconds);

}  // namespace tacit
