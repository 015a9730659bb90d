// Reads files on threads of its own before they are decoded, so that a slow disk or file server holds up no core.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "data/dataset.h"

namespace tacit {

class ReadAhead {
 public:
  struct File {
    ReusedBuffer memory;
    std::optional<StoredImage> image;  // Absent if it was not read: the taker then reads it, and meets any error.
  };

  // Reads the image `index_at(position)` for each position from `first` on, unless that is -1. It pauses while it holds
  // `budget_bytes`. The data set must outlive it.
  ReadAhead(const Dataset& dataset, std::function<int64_t(int64_t position)> index_at, int64_t first, int threads,
            size_t budget_bytes);
  ~ReadAhead();

  // Once for each position, in about their order, from any thread. It waits only for a read that has begun.
  File take(int64_t position);

 private:
  struct Entry {
    File file;
    size_t bytes = 0;
    bool done = false;
  };

  void work(const std::stop_token& stop);
  File read(int64_t position) const;

  const Dataset& dataset_;
  const std::function<int64_t(int64_t)> index_at_;
  const size_t budget_bytes_;

  std::mutex mutex_;
  std::condition_variable_any room_made_;
  std::condition_variable file_read_;
  std::map<int64_t, Entry> entries_;  // From `next_` on, an entry marks a position that was taken unread.
  int64_t next_;
  size_t held_bytes_ = 0;

  std::vector<std::jthread> threads_;  // Last, so that they stop before the rest is destroyed.
};

}  // namespace tacit
