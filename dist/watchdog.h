// Notices a rank that has died or hangs, for which the others would wait for ever.
//
// A thread on each rank sends heartbeats to rank 0, and rank 0's to all, over sockets of their own. So it works
// while the main thread is blocked in MPI or on a GPU, and long work on a live rank raises no alarm.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "engine/communicator.h"

namespace tacit {

// Stands in for the communicator and counts its collectives: the rank that has begun fewest holds up the rest.
class Watchdog final : public Communicator {
 public:
  // Called once, on the watchdog's thread. One rank is given the reason, and the others an empty one.
  using Alarm = std::function<void(const std::string& reason)>;

  // All ranks call it together. With one rank it does nothing.
  Watchdog(Communicator& world, double timeout_seconds, Alarm alarm);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  // Tells the others that this rank is leaving on purpose.
  ~Watchdog() override;

  // Says that the ranks could not be connected; empty if they were. The same on all ranks.
  const std::string& fault() const { return fault_; }

  // The steps that this rank has finished, if it trains.
  void set_step(int64_t step) { step_ = step; }
  // While it is expected, a live rank that begins no collective for the whole timeout is an alarm too.
  void expect_progress(bool expected) { expects_progress_ = expected; }

  Ranks ranks() const override { return world_.ranks(); }
  Ranks local_ranks() const override { return world_.local_ranks(); }
  void start_sum(void* data, int64_t count, DType dtype) override { counted().start_sum(data, count, dtype); }
  void wait() override { counted().wait(); }
  void broadcast(std::span<std::byte> data, int root) override { counted().broadcast(data, root); }
  void all_gather(std::span<const std::byte> mine, std::byte* all) override { counted().all_gather(mine, all); }
  void all_to_all(const std::byte* send, std::span<const int64_t> send_bytes, std::byte* receive,
                  std::span<const int64_t> receive_bytes) override {
    counted().all_to_all(send, send_bytes, receive, receive_bytes);
  }
  void abort(int status) override { world_.abort(status); }

 private:
  class Watch;

  Communicator& counted() {
    ++collectives_;
    return world_;
  }

  Communicator& world_;
  std::atomic<int64_t> step_ = -1, collectives_ = 0;
  std::atomic<bool> expects_progress_ = false;
  std::string fault_;
  std::unique_ptr<Watch> watch_;
};

}  // namespace tacit
