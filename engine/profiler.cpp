#include "engine/profiler.h"

#include <chrono>
#include <utility>

namespace tacit {

std::unique_ptr<Executable> Profiler::load(Schedule schedule) {
  const auto now = [loaded = std::chrono::steady_clock::now()] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - loaded).count();
  };
  runs_.clear();  // They were of another program.
  runs_finished_ = 0;
  current_.resize(schedule.steps.size());
  for (size_t node = 0; node < schedule.steps.size(); ++node) {
    Kernel& kernel = schedule.steps[node].kernel;
    const bool once =
        std::exchange(schedule.steps[node].once, false);  // Skipped here instead, and so timed as nothing.
    kernel.run = [this, node, once, now, run = kernel.run](const Op& op, void* scratch) {
      current_[node].begin = now();
      if (!once || runs_finished_ == 0) run(op, scratch);
      current_[node].end = now();
      if (node + 1 == current_.size()) finish_run();
    };
  }
  return backend_.load(std::move(schedule));
}

void Profiler::finish_run() {
  if (++runs_finished_ == 2 || runs_.size() == runs_kept_) runs_.pop_front();
  runs_.push_back(current_);
}

}  // namespace tacit
