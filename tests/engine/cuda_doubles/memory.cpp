#include "tests/engine/cuda_doubles/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "kernels/dtype.h"
#include "tests/engine/cuda_doubles/machine.h"

namespace tacit::doubles {

void* Memory::allocate(int place, size_t bytes) {
  const auto page = static_cast<size_t>(getpagesize());
  const size_t page_bytes = round_up(bytes, page), mapped = page_bytes + page;
  void* pages = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  mprotect(pages, page_bytes, PROT_READ | PROT_WRITE);
  if (!machine().settings.idle) std::memset(pages, 0xff, page_bytes);
  if (place != pinned) mprotect(pages, page_bytes, PROT_NONE);

  std::byte* address = static_cast<std::byte*>(pages) + page_bytes - round_up(bytes, 256);
  allocations_[address] = {place, bytes, page_bytes, {pages, [mapped](void* start) { munmap(start, mapped); }}};
  return address;
}

void Memory::release(int place, void* address) {
  const auto found = allocations_.find(static_cast<std::byte*>(address));
  require(found != allocations_.end() && (found->second.place == pinned) == (place == pinned),
          "this is not the start of a live allocation of that kind");
  allocations_.erase(found);
}

int Memory::place_of(const void* address, size_t bytes) const {
  const auto* begin = static_cast<const std::byte*>(address);
  require(begin != nullptr, "a pointer is null");
  const auto after = allocations_.upper_bound(begin);
  if (after == allocations_.begin()) return pageable;
  const auto& [start, allocation] = *std::prev(after);
  if (begin >= start + round_up(allocation.bytes, 256)) return pageable;
  require(begin + bytes <= start + allocation.bytes, "a range runs past the end of its allocation");
  return allocation.place;
}

void Memory::require_on_gpu(int gpu, const void* address, size_t bytes, size_t alignment) const {
  require(place_of(address, bytes) == gpu, "a pointer is not into this GPU's memory");
  require(reinterpret_cast<uintptr_t>(address) % alignment == 0, "a pointer is less aligned than was promised");
}

size_t Memory::bytes_in(int place) const {
  size_t total = 0;
  for (const auto& [start, allocation] : allocations_) total += allocation.place == place ? allocation.bytes : 0;
  return total;
}

void Memory::expose_device_memory(bool exposed) const {
  for (const auto& [start, allocation] : allocations_) {
    if (allocation.place == pinned) continue;
    mprotect(allocation.pages.get(), allocation.page_bytes, exposed ? PROT_READ | PROT_WRITE : PROT_NONE);
  }
}

}  // namespace tacit::doubles
