#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <future>
#include <vector>

namespace tacit {

using OnProgress = std::function<void(int64_t newly_done)>;

// Calls `visit(state, index)` for 0 ... count - 1 in no fixed order, until one call returns false, and says
// whether none did. Each thread has its own `State`.
// Meanwhile the caller's thread tells `on_progress` how many more are done, and an exception from that ends the work.
template <class State>
bool visit_in_parallel(int64_t count, int threads, const auto& visit, const OnProgress& on_progress = {}) {
  std::atomic<int64_t> next = 0, untold = 0;
  std::atomic<bool> going = true;
  std::vector<std::future<void>> workers;
  workers.reserve(threads);
  for (int i = 0; i < threads; ++i) {
    workers.push_back(std::async(std::launch::async, [&] {
      State state;
      for (int64_t index = next++; index < count && going; index = next++) {
        if (!visit(state, index)) going = false;
        ++untold;
      }
    }));
  }
  try {
    for (auto& worker : workers) {
      for (bool ended = !on_progress; !ended;) {
        ended = worker.wait_for(std::chrono::milliseconds(20)) == std::future_status::ready;
        on_progress(untold.exchange(0));
      }
      worker.get();
    }
  } catch (...) {
    going = false;
    throw;
  }
  return going;
}

}  // namespace tacit
