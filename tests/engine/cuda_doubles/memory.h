// Device and pinned memory. Device memory starts as NaNs, ends at a page that is never mapped, and is
// itself unmapped except while device work runs, so a host that touches it crashes as it would for real.
#pragma once

#include <cstddef>
#include <map>
#include <memory>

namespace tacit::doubles {

class Memory {
 public:
  static constexpr int pinned = -1, pageable = -2;  // Places, besides a GPU's number.

  void* allocate(int place, size_t bytes);
  void release(int place, void* address);

  // Refuses a range that runs out of its allocation.
  int place_of(const void* address, size_t bytes) const;
  void require_on_gpu(int gpu, const void* address, size_t bytes, size_t alignment) const;

  size_t bytes_in(int place) const;
  size_t allocations() const { return allocations_.size(); }

  void expose_device_memory(bool exposed) const;

 private:
  struct Allocation {
    int place;
    size_t bytes, page_bytes;
    std::shared_ptr<void> pages;
  };

  std::map<const std::byte*, Allocation> allocations_;
};

}  // namespace tacit::doubles
