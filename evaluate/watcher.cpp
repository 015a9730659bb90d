#include "evaluate/watcher.h"

#include <fmt/core.h>

#include <thread>
#include <utility>

#include "run/run_folder.h"
#include "weights/weights.h"

namespace tacit {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds poll_interval(200);

// The earliest of all times, for a file that is gone.
fs::file_time_type written_at(const fs::path& file) {
  std::error_code gone;
  return fs::last_write_time(file, gone);
}

}  // namespace

Watcher::Watcher(fs::path folder, Patience patience, Communicator& world, Observer& observer)
    : folder_(std::move(folder)), patience_(patience), world_(world), observer_(observer) {}

int64_t Watcher::look() {
  // Asked before listing: a training lets go of its folder only after its last checkpoint.
  const bool live = is_training_in(folder_);
  const std::vector<int64_t> steps = saved_steps(folder_);
  started_ = started_ || live || !steps.empty();
  if (live) {
    last_sign_of_life_ = Clock::now();
    said_waiting_ = false;
  }
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const auto skipped = skipped_.find(*step);
    const bool tried = skipped != skipped_.end() && skipped->second == written_at(checkpoint_in(folder_, *step));
    if (*step > last_step_ && !tried) return *step;
  }
  if (live) return keep_waiting;

  const double patience = started_ ? patience_.to_resume : patience_.to_start;
  if (std::chrono::duration<double>(Clock::now() - last_sign_of_life_).count() >= patience) return give_up;
  if (!std::exchange(said_waiting_, true)) {
    observer_.note(fmt::format("waiting up to {:g} s for a training to {} in {}", patience,
                               started_ ? "resume" : "start", folder_.string()));
  }
  return keep_waiting;
}

std::optional<Checkpoint> Watcher::next() {
  while (!finished_) {
    int64_t step = world_.ranks().rank == 0 ? look() : 0;
    world_.broadcast(std::as_writable_bytes(std::span(&step, 1)), 0);
    if (step == give_up) break;
    if (step == keep_waiting) {
      std::this_thread::sleep_for(poll_interval);
      continue;
    }
    const fs::path file = checkpoint_in(folder_, step);
    const fs::file_time_type written = written_at(file);
    try {
      Checkpoint checkpoint = load_weights_on_all_ranks(file, fmt::format("skipping step {}", step), world_, observer_);
      skipped_.erase(last_step_ = step);
      finished_ = checkpoint.finished;
      return checkpoint;
    } catch (const InputError& error) {
      skipped_[step] = written;
      if (world_.ranks().rank == 0) observer_.warn(error.what());
    }
  }
  return std::nullopt;
}

std::vector<int64_t> Watcher::skipped() const {
  std::vector<int64_t> steps;
  steps.reserve(skipped_.size());
  for (const auto& [step, written] : skipped_) steps.push_back(step);
  return steps;
}

}  // namespace tacit
