// What a run shows on standard error, and the signals that make it save and stop.
#pragma once

#include <chrono>

#include "engine/communicator.h"
#include "run/observer.h"
#include "run/work_meter.h"

namespace tacit::cli {

// On a terminal, progress is a bar that redraws in place. In a log it is a line every ten seconds.
class Console final : public Observer {
 public:
  explicit Console(Ranks ranks);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() override;

  void note(const std::string& text) override;
  void warn(const std::string& text) override;
  void progress(const Progress& progress) override;
  void working(const WorkDone& work) override;

  void abandon(const std::string& reason) override;

  void steps_begin() override;
  void steps_end() override;
  int stop_signal() override;

 private:
  void print(const std::string& text);
  void watch_data_wait(const Progress& progress);

  bool speaks_, terminal_, bar_shown_ = false, work_shown_ = false, warned_of_data_wait_ = false;
  WorkLines work_lines_{terminal_ ? 0.1 : 10};
  std::chrono::steady_clock::time_point shown_at_;
  int64_t steps_ = 0;
  // Moving averages, over about the last fifty steps.
  double seconds_ = 0, seconds_waiting_ = 0;
};

// To standard output. A terminal gets its control characters as text.
void print_table(std::string_view csv);

}  // namespace tacit::cli
