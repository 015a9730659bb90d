#include "kernels/cpu/matrix.h"

#include <cstring>

#include "kernels/cpu/grid.h"

namespace tacit::cpu {
namespace {

constexpr int64_t chunk = 64;  // Bytes. A stem's runs are so short that they are copied as one chunk of a fixed size.

int64_t staging_stride(int64_t bytes) { return round_up(bytes + chunk, 2 * chunk) + chunk; }

// Bytes `begin` to `end` of each of `count` windows. Bound by the cache.
void copy_windows(const std::byte* images, const Patches& p, int64_t pixel, Cursor window, int64_t count, int64_t begin,
                  int64_t end, std::byte* to, int64_t stride) {
  const int64_t run = p.across.taps * pixel, line = p.across.pixels * pixel, size = p.images * p.down.pixels * line;
  const int64_t first_tap = begin / run, last_tap = (end - 1) / run;
  for (; count > 0; --count, window.advance(), to += stride) {
    const int64_t top = window.y * p.stride - p.down.pad, left = (window.x * p.stride - p.across.pad) * pixel;
    for (int64_t tap = first_tap; tap <= last_tap; ++tap) {
      const int64_t low = std::max<int64_t>(begin - tap * run, 0), high = std::min(end - tap * run, run);
      const int64_t y = top + tap, start = (window.image * p.down.pixels + y) * line + left;
      std::byte* piece = to + (tap * run + low - begin);
      const bool in_image = y >= 0 && y < p.down.pixels;
      const int64_t first = std::max(low, -left), last = std::min(high, line - left);
      if (!in_image || first != low || last != high) {
        std::memset(piece, 0, high - low);
        if (in_image && first < last) std::memcpy(piece + first - low, images + start + first, last - first);
      } else if (high - low <= chunk && start + low + chunk <= size) {
        std::memcpy(piece, images + start + low, chunk);  // The next piece overwrites what is too much.
      } else {
        std::memcpy(piece, images + start + low, high - low);
      }
    }
  }
}

}  // namespace

Matrix Matrix::of(const void* images, DType dtype, const Patches& p) {
  const auto is_plain = [](const Patches::Axis& axis) {
    return axis.taps == 1 && axis.pad == 0 && axis.windows == axis.pixels;
  };
  return {images, dtype, p.images * p.down.windows * p.across.windows, p.down.taps * p.across.taps * p.channels,
          p.stride == 1 && is_plain(p.down) && is_plain(p.across) ? std::nullopt : std::optional(p)};
}

int64_t Matrix::staging_bytes(int64_t height, int64_t width) const {
  return patches ? height * staging_stride(width * static_cast<int64_t>(size_of(dtype))) : 0;
}

Factor Matrix::block(int64_t row, int64_t height, int64_t column, int64_t width, std::byte* staging) const {
  const auto size = static_cast<int64_t>(size_of(dtype));
  const auto* bytes = static_cast<const std::byte*>(data);
  if (!patches) return {bytes + (row * columns + column) * size, dtype, columns};
  const int64_t stride = staging_stride(width * size);
  copy_windows(bytes, *patches, patches->channels * size, {row, patches->down.windows, patches->across.windows}, height,
               column * size, (column + width) * size, staging, stride);
  return {staging, dtype, stride / size};
}

std::span<const std::byte> Matrix::reach(int64_t row, int64_t height) const {
  const auto size = static_cast<int64_t>(size_of(dtype));
  const auto* bytes = static_cast<const std::byte*>(data);
  if (!patches) return clipped(bytes, rows * columns * size, row * columns * size, height * columns * size);
  const auto& [images, channels, stride, down, across] = *patches;
  if (down.taps < stride) return {};  // Most of the input is skipped.
  const int64_t in = down.pixels * across.pixels, out = down.windows * across.windows, pixel = channels * size;
  const int64_t lead = std::max<int64_t>(down.taps - 1 - down.pad, 0) * across.pixels;
  return clipped(bytes, images * in * pixel, (row * in / out + lead) * pixel, ceil_div(height * in, out) * pixel);
}

}  // namespace tacit::cpu
