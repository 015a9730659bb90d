#include "data/cache.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include "engine/error.h"

namespace tacit {

ImageCache::ImageCache(int64_t images, size_t budget_bytes) : slots_(images), budget_(budget_bytes) {
  void* memory = mmap(nullptr, budget_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) {  // NOLINT(performance-no-int-to-ptr): the system's macro.
    throw OutOfMemory(fmt::format("cannot set aside {} MiB for decoded images. Lower --cache-mib.", budget_ >> 20));
  }
  memory_ = static_cast<uint8_t*>(memory);
}

ImageCache::~ImageCache() { munmap(memory_, budget_); }

std::optional<ImageCache::Entry> ImageCache::find(int64_t index) const {
  const Slot& slot = slots_[index];
  if (slot.state != State::present) return std::nullopt;
  return slot.entry;
}

bool ImageCache::insert(int64_t index, ImageSize size, const Pixels& reduced) {
  Slot& slot = slots_[index];
  if (State absent = State::absent; !slot.state.compare_exchange_strong(absent, State::filling)) return true;
  const size_t bytes = reduced.size.rgb_bytes();
  size_t offset = used_;
  do {
    if (offset + bytes > budget_) {
      slot.state = State::absent;
      return false;
    }
  } while (!used_.compare_exchange_weak(offset, offset + bytes));
  reduced.copy_to(memory_ + offset);
  slot.entry = {size, memory_ + offset};
  slot.state = State::present;
  return true;
}

}  // namespace tacit
