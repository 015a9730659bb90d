// Winograd's F(4x4, 3x3) in all three passes. Images are cut into tiles of 4x4 outputs. A thread spreads a block of
// tiles over the 36 points of the transform, multiplies one matrix for each point, and collects the result, all within
// its own cache. Narrow layers are bound by the transforms, and wide ones by the multipliers.
#include <utility>

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/grid.h"
#include "kernels/cpu/product.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/split.h"
#include "kernels/ops/image.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/winograd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/fixed_point-inl.h"
#include "kernels/cpu/pack-inl.h"
#include "kernels/cpu/winograd_transforms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE::winograd {
namespace {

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

// The forward pass, and the data gradient, which is the same with the weights turned around and transposed.
template <class T>
class Correlation {
 public:
  Correlation(Images<const T> in, const T* weights, bool turned, Images<T> out, bool integers, void* memory)
      : in_(in),
        out_(out),
        weights_(weights),
        turned_(turned),
        integers_(integers),
        down_(ceil_div(out.height, 4)),
        across_(ceil_div(out.width, 4)),
        depth_(integers ? in.channels / 2 : in.channels),
        split_(in.batch * down_ * across_, weights_stay() ? 24 : 48, 64, out.channels, slice_words / depth_),
        row_stride_(std::max(depth_, split_.width)),
        point_stride_(odd_lines(split_.block * (row_stride_ + 1))),
        matrix_size_(odd_lines((depth_ + 1) * split_.width)),
        strip_size_(odd_lines(in.channels * lanes)),
        worker_size_(points * (matrix_size_ + (integers ? strip_size_ : 0)) + (points + 1) * point_stride_),
        scratch_(memory),
        blank_(scratch_.take<T>(6 * in.channels)),
        held_(scratch_.take<int64_t>(split_.workers())),
        buffers_(scratch_.take<float>(split_.workers() * worker_size_)) {}

  size_t bytes() const { return scratch_.bytes(); }

  void run() const {
    std::fill_n(blank_, 6 * in_.channels, 0);
    std::fill_n(held_, split_.workers(), -1);
    parallel_for(split_.items(), [&](int64_t item) { run_item(item); });
  }

 private:
  // Whether the 36 matrices of weights stay in a core's own cache.
  bool weights_stay() const { return depth_ * out_.channels <= 64 * 64; }

  // Spreads `width` columns of the weights, from `first` on, as a matrix [in channels, width] for each point.
  void spread_columns(int64_t first, int64_t width, float* to, int64_t point_stride) const {
    const int64_t channels = in_.channels;
    HWY_ALIGN float transposed[lanes][9 * 4 * lanes];
    for (int64_t k = 0; k < channels; ++k, to += width) {
      if (turned_) {
        spread_taps(weights_ + (k * 9 + 8) * out_.channels + first, -out_.channels, width, to, point_stride);
        continue;
      }
      for (int64_t tap = 0; tap < 9 && k % lanes == 0; ++tap) {
        transpose(weights_ + (first * 9 + tap) * channels + k, 9 * channels, width, lanes, &transposed[0][tap * width],
                  std::size(transposed[0]));
      }
      spread_taps(transposed[k % lanes], width, width, to, point_stride);
    }
  }

  // Each point's matrix of integers is followed by its units.
  void spread_slice(int64_t first, Word* matrices, float* staging) const {
    const Panels panels(depth_, split_.width);
    for (int64_t column = 0; column < split_.width; column += integers_ ? lanes : panels.width) {
      if (!integers_) {
        spread_columns(first + column, panels.width, matrices + panels(0, column), matrix_size_);
        continue;
      }
      spread_columns(first + column, lanes, staging, strip_size_);
      for (int64_t point = 0; point < points; ++point) {
        Word* matrix = matrices + point * matrix_size_;
        round_columns<1>(staging + point * strip_size_, lanes, in_.channels, matrix + panels(0, column), panels.width,
                         matrix + depth_ * split_.width + column);
      }
    }
  }

  void spread_block(Cursor tile, int64_t tiles, Word* inputs, float* staging) const {
    const int64_t channels = in_.channels, stride = odd_lines(channels);
    if (!integers_) {
      return spread_tiles<6, spread_input>(in_, channels, blank_, tile, tiles,
                                           {inputs, point_stride_, row_stride_, channels, 0});
    }
    for (int64_t t = 0; t < tiles; ++t, tile.advance()) {
      spread_tiles<6, spread_input>(in_, channels, blank_, tile, 1, {staging, stride, 0, channels, 0});
      round_rows<points>(staging, stride, channels, inputs + t * depth_, inputs + tiles * depth_ + t, point_stride_);
    }
  }

  void run_item(int64_t item) const {
    Word* matrices = buffers_ + thread_index() * worker_size_;
    // The product for a point overwrites the input of the point before it, which halves the cache that a block takes.
    float *products = matrices + points * matrix_size_, *inputs = products + point_stride_;
    float* staging = inputs + points * point_stride_;  // Floats on their way to become integers.
    const int64_t first = split_.first_channel(item);
    if (std::exchange(held_[thread_index()], first) != first) spread_slice(first, matrices, staging);
    Images<T> out = out_;
    out.data += first;
    split_.for_each_block(item, [&](int64_t start, int64_t tiles, bool /*first_block*/) {
      const Cursor tile(start, down_, across_);
      spread_block(tile, tiles, inputs, staging);
      Product product{.rows = tiles,
                      .columns = split_.width,
                      .depth = depth_,
                      .words = integers_ ? Words::int16_pairs : Words::fp32,
                      .a = inputs,
                      .a_stride = integers_ ? depth_ : row_stride_,
                      .b = matrices,
                      .c = products,
                      .c_stride = row_stride_,
                      .a_units = inputs + tiles * depth_,
                      .b_units = matrices + depth_ * split_.width,
                      .count = points,
                      .a_step = point_stride_,
                      .b_step = matrix_size_,
                      .c_step = point_stride_};
      if (weights_stay()) {
        product.prefetch = {in_.reach(start + tiles, tiles, split_.rows), out_.reach(start, tiles, split_.rows)};
      } else {
        const int64_t size = points * matrix_size_;
        product.prefetch = {clipped(matrices, size, 64 * depth_, size),
                            clipped(inputs, points * point_stride_, point_stride_, points * point_stride_)};
      }
      multiply(product);
      collect_tiles({products, point_stride_, row_stride_, split_.width, 0}, tile, tiles, out);
    });
  }

  Images<const T> in_;
  Images<T> out_;
  const T* weights_;
  bool turned_, integers_;
  int64_t down_, across_;  // Tiles of an image.
  int64_t depth_;
  Split split_;
  int64_t row_stride_, point_stride_, matrix_size_, strip_size_, worker_size_;
  Scratch scratch_;
  T* blank_;
  int64_t* held_;  // The first channel of the slice of weights that each worker has spread.
  float* buffers_;
};

// Each item sums a [filters, channels] matrix for each point over its tiles, and collects them at its end.
template <class T>
class WeightGradient {
 public:
  WeightGradient(Images<const T> x, Images<const T> dy, const Out& dw, bool integers, void* memory)
      : x_(x),
        dy_(dy),
        dw_(dw),
        integers_(integers),
        down_(ceil_div(dy.height, 4)),
        across_(ceil_div(dy.width, 4)),
        split_(x.batch * down_ * across_, block_tiles(), 512, dy.channels, slice_words / 2 / x.channels),
        dy_stride_(split_.width > 64 ? odd_lines(split_.width) : split_.width),
        x_size_(odd_lines(split_.block * x.channels)),
        dy_size_(odd_lines(split_.block * dy_stride_)),
        sum_size_(odd_lines(split_.width * x.channels)),
        worker_size_(points * (x_size_ + dy_size_ + sum_size_) + x_size_ + dy_size_ + x.channels + split_.width),
        scratch_(memory),
        blank_(scratch_.take<T>(6 * std::max(x.channels, dy.channels))),
        partial_(scratch_.take<float>(split_.parts > 1 ? split_.parts * weights() : 0)),
        buffers_(scratch_.take<float>(split_.workers() * worker_size_)) {}

  size_t bytes() const { return scratch_.bytes(); }

  void run() const {
    std::fill_n(blank_, 6 * std::max(x_.channels, dy_.channels), 0);
    parallel_for(split_.items(), [&](int64_t item) { run_item(item); });
    if (split_.parts > 1) add_parts(partial_, split_.parts, weights(), dw_);
  }

 private:
  // Whether the 36 sums stay in a core's own cache.
  bool sums_stay() const { return x_.channels * dy_.channels <= 64 * 64; }
  int64_t block_tiles() const { return !sums_stay() ? 64 : integers_ ? 48 : 24; }
  int64_t weights() const { return dy_.channels * 9 * x_.channels; }

  // Rounds each point's two factors just before it multiplies them.
  void multiply_as_integers(const Product& all, float* staging) const {
    const int64_t tiles = all.depth, depth = ceil_div(tiles, 2);
    float *a = staging, *b = a + dy_size_, *a_units = b + x_size_, *b_units = a_units + all.rows;
    for (int64_t point = 0; point < points; ++point) {
      const float *dys = all.a + point * dy_size_, *xs = all.b + point * x_size_;
      for (int64_t i = 0; i < all.rows; i += 4 * lanes)
        round_columns<4>(dys + i, dy_stride_, tiles, a + i, dy_stride_, a_units + i);
      for (int64_t i = 0; i < all.columns; i += widest_panel) {
        round_columns<widest_panel / lanes>(xs + i * tiles, widest_panel, tiles, b + i * depth, widest_panel,
                                            b_units + i);
      }
      multiply({.rows = all.rows,
                .columns = all.columns,
                .depth = depth,
                .words = Words::int16_pairs,
                .a = a,
                .a_stride = dy_stride_,
                .a_transposed = true,
                .b = b,
                .c = static_cast<float*>(all.c) + point * sum_size_,
                .c_stride = all.c_stride,
                .write = all.write,
                .a_units = a_units,
                .b_units = b_units,
                .prefetch = {share(all.prefetch[0], point, points), share(all.prefetch[1], point, points)}});
    }
  }

  void run_item(int64_t item) const {
    float* xs = buffers_ + thread_index() * worker_size_;
    float *dys = xs + points * x_size_, *sums = dys + points * dy_size_;
    const int64_t first = split_.first_channel(item), channels = x_.channels, panel = panel_width(channels);
    Images<const T> dy = dy_;
    dy.data += first;
    split_.for_each_block(item, [&](int64_t start, int64_t tiles, bool first_block) {
      const Cursor tile(start, down_, across_);
      spread_tiles<6, spread_input>(x_, channels, blank_, tile, tiles, {xs, x_size_, panel, panel, tiles * panel});
      spread_tiles<4, spread_output>(dy, split_.width, blank_, tile, tiles,
                                     {dys, dy_size_, dy_stride_, split_.width, 0});
      Product product{.rows = split_.width,
                      .columns = channels,
                      .depth = tiles,
                      .a = dys,
                      .a_stride = dy_stride_,
                      .a_transposed = true,
                      .b = xs,
                      .c = sums,
                      .c_stride = channels,
                      .write = first_block ? Product::Write::set : Product::Write::add,
                      .count = points,
                      .a_step = dy_size_,
                      .b_step = x_size_,
                      .c_step = sum_size_};
      if (sums_stay()) {
        product.prefetch = {x_.reach(start + tiles, tiles, split_.rows), dy_.reach(start + tiles, tiles, split_.rows)};
      } else {
        product.prefetch = {clipped(xs, (points + 1) * x_size_, x_size_, points * x_size_),
                            clipped(dys, (points + 1) * dy_size_, dy_size_, points * dy_size_)};
      }
      if (integers_) return multiply_as_integers(product, sums + points * sum_size_);
      multiply(product);
    });
    float* dw = split_.parts > 1 ? partial_ + split_.part_of(item) * weights() : dw_.as<float>();
    for (int64_t filter = 0; filter < split_.width; ++filter) {
      float* taps = dw + (first + filter) * 9 * channels;
      for (int64_t c = 0; c < channels; c += lanes) {
        collect<3, collect_weights>(sums + filter * channels + c, sum_size_, [&](size_t i, const Line<3>& row) {
          TACIT_UNROLL for (size_t j = 0; j < 3; ++j) store(row[j], taps + (i * 3 + j) * channels + c);
        });
      }
    }
  }

  Images<const T> x_, dy_;
  Out dw_;
  bool integers_;
  int64_t down_, across_;
  Split split_;
  int64_t dy_stride_, x_size_, dy_size_, sum_size_, worker_size_;
  Scratch scratch_;
  T* blank_;
  float *partial_, *buffers_;
};

template <class T>
Images<T> inputs_of(const op::Window& w, T* data, int64_t pad) {
  return {{data, w.batch, w.height, w.width, w.channels}, pad};
}

template <class T>
Images<T> outputs_of(const op::Window& w, int64_t filters, T* data, int64_t pad) {
  return {{data, w.batch, w.out_height, w.out_width, filters}, pad};
}

template <class T>
auto plan(const op::Conv& op, bool integers, void* scratch) {
  const op::Window& w = op.window;
  return Correlation<T>(inputs_of(w, op.x.as<T>(), w.pad), op.w.as<T>(), false,
                        outputs_of(w, op.filters, op.y.as<T>(), 0), integers, scratch);
}

template <class T>
auto plan(const op::ConvDataGrad& op, bool integers, void* scratch) {
  const op::Window& w = op.window;
  return Correlation<T>(outputs_of(w, op.filters, op.dy.as<T>(), 2 - w.pad), op.w.as<T>(), true,
                        inputs_of(w, op.dx.as<T>(), 0), integers, scratch);
}

template <class T>
auto plan(const op::ConvWeightGrad& op, bool integers, void* scratch) {
  const op::Window& w = op.window;
  return WeightGradient<T>(inputs_of(w, op.x.as<T>(), w.pad), outputs_of(w, op.filters, op.dy.as<T>(), 0), op.dw,
                           integers, scratch);
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE::winograd

namespace tacit::cpu::HWY_NAMESPACE {
namespace {

int64_t integer_grain() { return 4 * lanes; }

size_t plan_and_run(const ConvPass& pass, bool integers, void* scratch) {
  return with_plan(pass, scratch,
                   [=]<class T>(T, const auto& op, void* memory) { return winograd::plan<T>(op, integers, memory); });
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

HWY_EXPORT(plan_and_run);
HWY_EXPORT(integer_grain);

bool Winograd::accepts(const ConvPass& pass) {
  const auto [w, filters, dtype] = shape_of(pass);
  return w.size == 3 && w.stride == 1 && w.pad <= 2 && w.channels % 16 == 0 && filters % 16 == 0;
}

size_t Winograd::scratch_bytes(const ConvPass& pass) {
  return HWY_DYNAMIC_DISPATCH(plan_and_run)(pass, false, nullptr);
}

void Winograd::run(const ConvPass& pass, void* scratch) { HWY_DYNAMIC_DISPATCH(plan_and_run)(pass, false, scratch); }

bool IntegerWinograd::accepts(const ConvPass& pass) {
  const auto [w, filters, dtype] = shape_of(pass);
  const int64_t grain = HWY_DYNAMIC_DISPATCH(integer_grain)();
  return Winograd::accepts(pass) && dtype == DType::bf16 && w.channels % grain == 0 && filters % grain == 0;
}

size_t IntegerWinograd::scratch_bytes(const ConvPass& pass) {
  return HWY_DYNAMIC_DISPATCH(plan_and_run)(pass, true, nullptr);
}

void IntegerWinograd::run(const ConvPass& pass, void* scratch) {
  HWY_DYNAMIC_DISPATCH(plan_and_run)(pass, true, scratch);
}

}  // namespace tacit::cpu
#endif
