// Where a direct convolution finds the rows of its products.
#if defined(TACIT_KERNELS_CPU_WINDOWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TACIT_KERNELS_CPU_WINDOWS_INL_H
#undef TACIT_KERNELS_CPU_WINDOWS_INL_H
#else
#define TACIT_KERNELS_CPU_WINDOWS_INL_H
#endif

#include "kernels/cpu/grid.h"
#include "kernels/cpu/simd-inl.h"
#include "kernels/ops/image.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {

constexpr int64_t max_block = 256;  // Rows.

// A block of pixels, `stride` apart in a grid. Each is the corner of a window.
class Corners {
 public:
  template <class T>
  Corners(const Grid<T>& grid, Cursor cursor, int64_t count, int64_t stride)
      : count_(count), height_(grid.height), width_(grid.width), pixel_bytes_(grid.channels * sizeof(T)) {
    int64_t x_steps[step], byte_steps[step];
    for (int64_t i = 0; i < step; ++i) byte_steps[i] = (x_steps[i] = i * stride) * pixel_bytes_;
    for (int64_t row = 0; row < count;) {
      const int64_t run = std::min({count - row, cursor.width - cursor.x, step});
      const int64_t y = cursor.y * stride, x = cursor.x * stride;
      const auto address =
          reinterpret_cast<int64_t>(grid.data) + ((cursor.image * height_ + y) * width_ + x) * pixel_bytes_;
      hn::StoreU(hn::Set(longs, y), longs, y_ + row);
      hn::StoreU(hn::Set(longs, x) + hn::LoadU(longs, x_steps), longs, x_ + row);
      hn::StoreU(hn::Set(longs, address) + hn::LoadU(longs, byte_steps), longs, address_ + row);
      row += run;
      cursor.advance(run);
    }
  }

  // The address of the pixel `down` and `across` from each corner, or `outside` where there is none.
  // May write a vector's worth past the last.
  template <class T>
  void locate(int64_t down, int64_t across, const T* outside, const T** addresses) const {
    const auto between = [](const int64_t* at, int64_t low, int64_t high) {
      const auto value = hn::LoadU(longs, at);
      return hn::AndNot(value < hn::Set(longs, low), value < hn::Set(longs, high));
    };
    const int64_t count = count_, bottom = height_ - down, right = width_ - across;
    const auto shift = hn::Set(longs, (down * width_ + across) * pixel_bytes_);
    const auto fallback = hn::Set(longs, reinterpret_cast<int64_t>(outside));
    for (int64_t row = 0; row < count; row += step) {
      const auto inside = hn::And(between(y_ + row, -down, bottom), between(x_ + row, -across, right));
      const auto address = hn::IfThenElse(inside, hn::LoadU(longs, address_ + row) + shift, fallback);
      hn::StoreU(hn::BitCast(bytes, address), bytes, reinterpret_cast<uint8_t*>(addresses + row));
    }
  }

 private:
  static constexpr hn::Repartition<int64_t, Floats> longs{};
  static constexpr hn::Repartition<uint8_t, Floats> bytes{};
  static constexpr int64_t step = lanes / 2;

  int64_t count_, height_, width_, pixel_bytes_;
  int64_t y_[max_block + step], x_[max_block + step], address_[max_block + step];
};

// The windows of a forward pass, each as runs of equal length. A tap is a run if its channels fill whole vectors.
// A stem's do not, so there each window is copied into one run, which is filled up to a `multiple` with zeros.
template <class T>
class Windows {
 public:
  Windows(const op::Window& window, const T* x, int64_t multiple)
      : w_(window),
        x_{x, w_.batch, w_.height, w_.width, w_.channels},
        copied_(w_.channels % 16 != 0),
        runs_(copied_ ? 1 : w_.size * w_.size),
        run_(copied_ ? round_up(elements(), multiple) : w_.channels) {}

  int64_t count() const { return w_.batch * w_.out_height * w_.out_width; }
  int64_t elements() const { return w_.size * w_.size * w_.channels; }
  int64_t runs() const { return runs_; }
  int64_t run() const { return run_; }
  int64_t copy_size(int64_t rows) const { return copied_ ? rows * run_ + 2 * chunk + w_.size * strip_size(rows) : 0; }

  // Fills addresses [runs, count]. `blank` is a run of zeros.
  void gather(int64_t first, int64_t count, const T* blank, const T** addresses, T* copies) const {
    Cursor pixel(first, w_.out_height, w_.out_width);
    if (copied_) {
      for (int64_t row = 0; row < count; ++row) addresses[row] = copies + row * run_;
      for (int64_t row = 0, length = 0; row < count; row += length, pixel.advance(length)) {
        length = std::min(count - row, pixel.width - pixel.x);
        copy_windows(pixel, length, copies + count * run_ + 2 * chunk, copies + row * run_);
      }
      return;
    }
    const Corners corners(x_, pixel, count, w_.stride);
    for (int64_t i = 0; i < w_.size; ++i) {
      for (int64_t j = 0; j < w_.size; ++j, addresses += count)
        corners.locate(i - w_.pad, j - w_.pad, blank, addresses);
    }
  }

  // About what `count` windows from `first` on bring into use.
  std::span<const std::byte> reach(int64_t first, int64_t count) const {
    if (w_.size < w_.stride) return {};  // Most of the input is skipped.
    const int64_t in = w_.height * w_.width, out = w_.out_height * w_.out_width;
    const int64_t lead = w_.size > 1 ? (w_.size - w_.pad) * w_.width : 0;
    return clipped(x_.data, x_.size(), (first * in / out + lead) * w_.channels,
                   ceil_div(count * in, out) * w_.channels);
  }

 private:
  static constexpr int64_t chunk = 64 / sizeof(T);

  // The part of an image row that lies under `count` windows.
  int64_t strip_size(int64_t count) const { return ((count - 1) * w_.stride + w_.size) * w_.channels + chunk; }

  // Copies the rows under a line of windows into strips, with their padding, and cuts the windows from those in whole
  // chunks. What a chunk writes too much, the next one overwrites.
  void copy_windows(const Cursor& pixel, int64_t count, T* strips, T* to) const {
    const op::Window w = w_;
    const int64_t size = strip_size(count), left = (pixel.x * w.stride - w.pad) * w.channels;
    const int64_t begin = std::max<int64_t>(0, -left), end = std::min(size, w.width * w.channels - left);
    std::fill_n(strips, w.size * size, 0);
    for (int64_t i = 0; i < w.size && begin < end; ++i) {
      const int64_t y = pixel.y * w.stride - w.pad + i,
                    start = (pixel.image * w.height + y) * w.width * w.channels + left;
      if (y >= 0 && y < w.height) std::copy_n(x_.data + (start + begin), end - begin, strips + i * size + begin);
    }
    const int64_t line = w.size * w.channels, run = run_;
    for (; count > 0; --count, strips += w.stride * w.channels, to += run) {
      for (int64_t i = 0; i < w.size; ++i) {
        int64_t k = 0;
        do copy_chunk(strips + i * size + k, to + i * line + k);
        while (HWY_UNLIKELY((k += chunk) < line));
      }
      for (int64_t k = 0; k < 16; k += lanes) store(zeros(), reinterpret_cast<float*>(to + w.size * line) + k);
    }
  }

  HWY_INLINE static void copy_chunk(const T* from, T* to) {
    TACIT_UNROLL for (int64_t k = 0; k < 16; k += lanes) {
      store(load(reinterpret_cast<const float*>(from) + k), reinterpret_cast<float*>(to) + k);
    }
  }

  op::Window w_;
  Grid<const T> x_;
  bool copied_;
  int64_t runs_, run_;
};

}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
