// The weight gradient by Winograd's algorithm. Bound by the transforms in narrow layers, and else by the multipliers.
#if defined(TACIT_KERNELS_CPU_WINOGRAD_WEIGHT_GRADIENT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TACIT_KERNELS_CPU_WINOGRAD_WEIGHT_GRADIENT_INL_H
#undef TACIT_KERNELS_CPU_WINOGRAD_WEIGHT_GRADIENT_INL_H
#else
#define TACIT_KERNELS_CPU_WINOGRAD_WEIGHT_GRADIENT_INL_H
#endif

#include "kernels/cpu/fixed_point-inl.h"
#include "kernels/cpu/pack-inl.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/split.h"
#include "kernels/cpu/winograd_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE::winograd {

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

}  // namespace tacit::cpu::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#endif
