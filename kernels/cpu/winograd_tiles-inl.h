// Spreads tiles and weights over the 36 points of Winograd's transform, and collects them again.
#if defined(TACIT_KERNELS_CPU_WINOGRAD_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TACIT_KERNELS_CPU_WINOGRAD_TILES_INL_H
#undef TACIT_KERNELS_CPU_WINOGRAD_TILES_INL_H
#else
#define TACIT_KERNELS_CPU_WINOGRAD_TILES_INL_H
#endif

#include "kernels/cpu/grid.h"
#include "kernels/cpu/winograd_transforms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE::winograd {

constexpr int64_t points = 36;
// The most words of weights for each point that a thread takes at once: 9 MiB in all, for the shared cache.
constexpr int64_t slice_words = 64 * 1024;

// Images, with the place of their tiles.
template <class T>
struct Images : Grid<T> {
  using Grid<T>::data, Grid<T>::height, Grid<T>::width, Grid<T>::channels, Grid<T>::size;

  int64_t pad;  // Tile (y, x) starts at the pixel (4 y - pad, 4 x - pad).

  int64_t offset(const Cursor& tile) const {
    return ((tile.image * height + 4 * tile.y - pad) * width + 4 * tile.x - pad) * channels;
  }

  // What `count` tiles from `first` on bring into use, when there are `tiles` in all.
  std::span<const std::byte> reach(int64_t first, int64_t count, int64_t tiles) const {
    return clipped(data, size(), first * (size() / channels) / tiles * channels + (4 + pad) * width * channels,
                   count * ceil_div(size(), tiles));
  }
};

// A matrix [rows, channels] for each point, in panels of channels.
struct Spread {
  float* data;
  int64_t point_stride, row_stride, panel, panel_stride;
};

HWY_INLINE void store_points(const Line<6>& row, float*& to, int64_t point_stride) {
  TACIT_UNROLL for (const Vec& v : row) {
    store(v, to);
    to += point_stride;
    pin(to);
  }
}

// Spreads `count` tiles of Size x Size pixels over the points. `blank` is 6 pixels of zeros.
template <size_t Size, Line<6> (*Transform)(const Line<Size>&), class T>
HWY_NOINLINE void spread_tiles(const Images<const T> in, int64_t channels, const T* blank, Cursor tile, int64_t count,
                               const Spread out) {
  for (int64_t t = 0; t < count; ++t, tile.advance()) {
    const int64_t top = 4 * tile.y - in.pad, left = 4 * tile.x - in.pad;
    const T* rows[Size];
    TACIT_UNROLL for (size_t i = 0; i < Size; ++i) {
      const bool inside = top + i < static_cast<size_t>(in.height);
      rows[i] = inside ? in.data + in.offset(tile) + i * in.width * in.channels : blank;
    }
    float* panel = out.data + t * out.row_stride;
    for (int64_t start = 0; start < channels; start += out.panel, panel += out.panel_stride) {
      for (int64_t c = start; c < start + out.panel; c += lanes) {
        float* to = panel + c - start;
        transform_square<Size, 6, Transform>(
            [&](size_t i, size_t j) { return load(rows[i] + j * in.channels + c); },
            [&](size_t /*i*/, const Line<6>& row) { store_points(row, to, out.point_stride); },
            [&](size_t j) { return left + j < static_cast<size_t>(in.width); });
      }
    }
  }
}

// Reads the 36 points of one vector in the order that transform_square asks for them.
template <size_t Size, Line<Size> (*Transform)(const Line<6>&), class Write>
HWY_INLINE void collect(const float* from, int64_t point_stride, const Write& write) {
  const float* column = from;
  transform_square<6, Size, Transform>(
      [&](size_t i, size_t j) {
        if (i == 0 && j > 0) column += point_stride;
        pin(column);
        return load(column + i * 6 * point_stride);
      },
      write, [](size_t /*j*/) { return true; });
}

template <class T>
HWY_NOINLINE void collect_tiles(const Spread in, Cursor tile, int64_t count, const Images<T> out) {
  for (int64_t t = 0; t < count; ++t, tile.advance()) {
    const size_t height = out.height - 4 * tile.y, width = out.width - 4 * tile.x;
    T* corner = out.data + out.offset(tile);
    for (int64_t c = 0; c < in.panel; c += lanes) {
      collect<4, collect_output>(in.data + t * in.row_stride + c, in.point_stride, [&](size_t i, const Line<4>& row) {
        if (HWY_UNLIKELY(i >= height)) return;
        TACIT_UNROLL for (size_t j = 0; j < 4; ++j) {
          if (HWY_LIKELY(j < width)) store(row[j], corner + (i * out.width + j) * out.channels + c);
        }
      });
    }
  }
}

// Spreads `width` columns of nine taps, which lie `tap_stride` apart.
template <class T>
HWY_NOINLINE void spread_taps(const T* taps, int64_t tap_stride, int64_t width, float* row, int64_t point_stride) {
  for (int64_t c = 0; c < width; c += lanes) {
    float* to = row + c;
    transform_square<3, 6, spread_weights>(
        [&](int64_t i, int64_t j) { return load(taps + (i * 3 + j) * tap_stride + c); },
        [&](size_t /*i*/, const Line<6>& line) { store_points(line, to, point_stride); },
        [](size_t /*j*/) { return true; });
  }
}

}  // namespace tacit::cpu::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#endif
