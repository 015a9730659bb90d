#include "data/read_ahead.h"

namespace tacit {

ReadAhead::ReadAhead(const Dataset& dataset, std::function<int64_t(int64_t)> index_at, int64_t first, int threads,
                     size_t budget_bytes)
    : dataset_(dataset), index_at_(std::move(index_at)), budget_bytes_(budget_bytes), next_(first) {
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

ReadAhead::~ReadAhead() {
  for (std::jthread& thread : threads_) thread.request_stop();
}

ReadAhead::File ReadAhead::take(int64_t position) {
  std::unique_lock lock(mutex_);
  const auto [place, is_new] = entries_.try_emplace(position);
  if (is_new) return {};
  Entry& entry = place->second;
  file_read_.wait(lock, [&] { return entry.done; });
  File file = std::move(entry.file);
  held_bytes_ -= entry.bytes;
  entries_.erase(place);
  room_made_.notify_one();
  return file;
}

void ReadAhead::work(const std::stop_token& stop) {
  constexpr size_t least_bytes = 16 << 10;  // What a small or absent file counts for, so that their number is bounded.
  std::unique_lock lock(mutex_);
  while (room_made_.wait(lock, stop, [&] { return held_bytes_ < budget_bytes_; }) && !stop.stop_requested()) {
    const auto [place, is_new] = entries_.try_emplace(next_++);
    if (!is_new) {
      entries_.erase(place);
      continue;
    }
    lock.unlock();
    File file = read(place->first);
    const size_t bytes = std::max(file.image ? file.image->bytes.size() : 0, least_bytes);
    lock.lock();
    place->second = {std::move(file), bytes, true};
    held_bytes_ += bytes;
    file_read_.notify_all();
  }
}

ReadAhead::File ReadAhead::read(int64_t position) const try {
  File file;
  if (const int64_t index = index_at_(position); index >= 0) file.image = dataset_.read(index, file.memory);
  return file;
} catch (const std::exception&) {
  return {};
}

}  // namespace tacit
