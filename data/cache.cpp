#include "data/cache.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <atomic>

#include "engine/error.h"

namespace tacit {
namespace {

enum class Presence : uint8_t { absent, filling, present };
static_assert(std::atomic_ref<size_t>::is_always_lock_free, "A lock would not hold between processes.");

std::shared_ptr<std::byte> map_zeros(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) {  // NOLINT(performance-no-int-to-ptr): the system's macro.
    throw OutOfMemory(fmt::format("cannot set aside {} MiB for decoded images. Lower --cache-mib.", bytes >> 20));
  }
  return {static_cast<std::byte*>(memory), [bytes](std::byte* start) { munmap(start, bytes); }};
}

}  // namespace

struct ImageCache::Slot {
  Presence presence;
  ImageSize size;
  size_t offset;
};

size_t ImageCache::index_bytes(int64_t images) { return sizeof(size_t) + images * sizeof(Slot); }

ImageCache::ImageCache(int64_t images, size_t budget_bytes)
    : ImageCache(images, budget_bytes, map_zeros(index_bytes(images) + budget_bytes)) {}

ImageCache::ImageCache(int64_t images, size_t budget_bytes, std::shared_ptr<std::byte> memory)
    : memory_(std::move(memory)),
      budget_(budget_bytes),
      used_(reinterpret_cast<size_t*>(memory_.get())),
      slots_(reinterpret_cast<Slot*>(used_ + 1)),
      pixels_(reinterpret_cast<uint8_t*>(slots_ + images)) {}

std::span<const uint8_t> ImageCache::contents() const { return {pixels_, std::atomic_ref(*used_).load()}; }

std::optional<ImageCache::Entry> ImageCache::find(int64_t index) const {
  Slot& slot = slots_[index];
  if (std::atomic_ref(slot.presence) != Presence::present) return std::nullopt;
  return Entry{slot.size, pixels_ + slot.offset};
}

bool ImageCache::insert(int64_t index, ImageSize size, const Pixels& reduced) {
  Slot& slot = slots_[index];
  const std::atomic_ref presence(slot.presence);
  const std::atomic_ref used(*used_);
  if (Presence absent = Presence::absent; !presence.compare_exchange_strong(absent, Presence::filling)) return true;
  const size_t bytes = reduced.bytes();
  size_t offset = used;
  do {
    if (offset + bytes > budget_) {
      presence = Presence::absent;
      return false;
    }
  } while (!used.compare_exchange_weak(offset, offset + bytes));
  reduced.copy_to(pixels_ + offset);
  slot.size = size;
  slot.offset = offset;
  presence = Presence::present;
  return true;
}

}  // namespace tacit
