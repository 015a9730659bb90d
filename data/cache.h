// Decoded, reduced images in one block of memory, for all the threads of all the loaders that map it.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "data/image.h"

namespace tacit {

// It fills once and evicts nothing. Every epoch reads every image once in a new order, so no choice of
// which images to keep gives more hits than any other.
class ImageCache {
 public:
  struct Entry {
    ImageSize size;  // Before reduction.
    const uint8_t* pixels;
  };

  // Memory is taken from the system only as it is filled. Throws OutOfMemory.
  ImageCache(int64_t images, size_t budget_bytes);
  // In `index_bytes(images) + budget_bytes` of memory that starts as zeros. Other processes may have it too.
  ImageCache(int64_t images, size_t budget_bytes, std::shared_ptr<std::byte> memory);
  static size_t index_bytes(int64_t images);

  std::optional<Entry> find(int64_t index) const;
  bool has_room(size_t bytes) const { return contents().size() + bytes <= budget_; }
  // Whether the image is now in the cache, or being put there by another thread.
  bool insert(int64_t index, ImageSize size, const Pixels& reduced);

  std::span<const uint8_t> contents() const;

 private:
  struct Slot;

  std::shared_ptr<std::byte> memory_;  // The count of bytes used, a slot for each image, and the pixels.
  size_t budget_;
  size_t* used_;
  Slot* slots_;
  uint8_t* pixels_;
};

}  // namespace tacit
