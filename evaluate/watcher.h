// Follows a run folder that another process trains in, and hands over each checkpoint once.
#pragma once

#include <chrono>
#include <optional>

#include "engine/communicator.h"
#include "run/checkpoint.h"
#include "run/observer.h"

namespace tacit {

// Only rank 0 touches the folder, and it writes nothing there.
class Watcher {
 public:
  // How long to wait, in seconds, while no training has the folder.
  struct Patience {
    double to_start, to_resume;
  };

  Watcher(std::filesystem::path folder, Patience patience, Communicator& world, Observer& observer);

  // Waits for the next checkpoint that can be read, from the oldest on. Nothing after the schedule's last step, or once
  // patience has run out. All ranks call it together.
  std::optional<Checkpoint> next();

  bool finished() const { return finished_; }
  // On rank 0: the steps whose files could not be read.
  std::vector<int64_t> skipped() const;

 private:
  using Clock = std::chrono::steady_clock;

  // A step, or one of these.
  static constexpr int64_t keep_waiting = -1, give_up = -2;
  int64_t look();

  std::filesystem::path folder_;
  Patience patience_;
  Communicator& world_;
  Observer& observer_;
  int64_t last_step_ = -1;
  bool started_ = false, finished_ = false, said_waiting_ = false;
  Clock::time_point last_sign_of_life_ = Clock::now();
  // With their files' times: a resumed training may write such a step again.
  std::map<int64_t, std::filesystem::file_time_type> skipped_;
};

}  // namespace tacit
