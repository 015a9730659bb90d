// Pixels in memory, row by row: 8-bit RGB, unless a PixelFormat made them otherwise.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

namespace tacit {

struct ImageSize {
  int height = 0, width = 0;
  bool operator==(const ImageSize&) const = default;

  int64_t pixels() const { return int64_t{height} * width; }
  int64_t rgb_bytes() const { return 3 * pixels(); }
  // With each `factor` x `factor` block, whole or not, made one pixel.
  ImageSize reduced(int factor) const { return {(height + factor - 1) / factor, (width + factor - 1) / factor}; }
};

// "HxW", as --image-size takes it.
inline std::string to_string(ImageSize size) { return std::to_string(size.height) + 'x' + std::to_string(size.width); }

struct Box {
  int top = 0, left = 0;
  ImageSize size;
  bool operator==(const Box&) const = default;

  int bottom() const { return top + size.height; }
  int right() const { return left + size.width; }
};

inline Box bounding_box(const Box& a, const Box& b) {
  const int top = std::min(a.top, b.top), left = std::min(a.left, b.left);
  return {top, left, {std::max(a.bottom(), b.bottom()) - top, std::max(a.right(), b.right()) - left}};
}

// Borrows its memory.
struct Pixels {
  const uint8_t* data = nullptr;
  ImageSize size;
  int pixel_bytes = 3;
  int64_t row_bytes = int64_t{pixel_bytes} * size.width;

  int64_t bytes() const { return pixel_bytes * size.pixels(); }
  const uint8_t* at(int64_t y, int64_t x) const { return data + y * row_bytes + pixel_bytes * x; }
  Pixels crop(const Box& box) const { return {at(box.top, box.left), box.size, pixel_bytes, row_bytes}; }
  // out: [height, width, pixel_bytes]
  void copy_to(uint8_t* out) const {
    for (int y = 0; y < size.height; ++y) out = std::copy_n(at(y, 0), int64_t{pixel_bytes} * size.width, out);
  }
};

// Memory that is used for one image after another. It grows when it must, and then loses its contents.
class ReusedBuffer {
 public:
  uint8_t* reserve(size_t bytes) {
    if (bytes > capacity_) {
      memory_.reset();
      capacity_ = 0;
      memory_ = std::make_unique_for_overwrite<uint8_t[]>(bytes + bytes / 4);
      capacity_ = bytes + bytes / 4;
    }
    return memory_.get();
  }

 private:
  std::unique_ptr<uint8_t[]> memory_;
  size_t capacity_ = 0;
};

// One image cannot be used. The message is the reason alone, such as "the file is empty".
class BadImage : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace tacit
