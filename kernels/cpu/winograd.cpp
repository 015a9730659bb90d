// Winograd's F(4x4, 3x3) in all three passes. Images are cut into tiles of 4x4 outputs. A thread spreads a block of
// tiles over the 36 points of the transform, multiplies one matrix for each point, and collects the result, all within
// its own cache. Narrow layers are bound by the transforms, and wide ones by the multipliers.
#include <utility>

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/gemm.h"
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
#include "kernels/cpu/winograd_tiles-inl.h"
#include "kernels/cpu/winograd_weight_gradient-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE::winograd {
namespace {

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
        fast_(!integers && repays_packing() && fast_multiplier_pays() ? fast_multiplier() : nullptr),
        depth_(integers ? in.channels / 2 : in.channels),
        split_(in.batch * down_ * across_, weights_stay() ? 24 : 48, 64, out.channels, slice_words / depth_),
        row_stride_(std::max(depth_, split_.width)),
        point_stride_(odd_lines(split_.block * (row_stride_ + 1))),
        matrix_size_(odd_lines(fast_ ? packed_words(*fast_, depth_, split_.width) : (depth_ + 1) * split_.width)),
        strip_size_(odd_lines(in.channels * (fast_ ? column_grain : lanes))),
        worker_size_(points * (matrix_size_ + (integers || fast_ ? strip_size_ : 0)) + (points + 1) * point_stride_),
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
  bool repays_packing() const {
    return std::min(in_.channels, out_.channels) >= 128 && in_.batch * down_ * across_ >= 256;
  }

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

  // Calls visit(k, depth, where its B starts in a point's matrix) for each block of the fast product's sum.
  template <class Visit>
  void for_each_depth(const Visit& visit) const {
    const int64_t step = fast_->block_depth(depth_);
    for (int64_t k = 0; k < depth_; k += step)
      visit(k, std::min(step, depth_ - k), k / step * fast_->b_words(step, split_.width));
  }

  void pack_slice(int64_t first, Word* matrices, float* staging) const {
    for (int64_t column = 0; column < split_.width; column += column_grain) {
      spread_columns(first + column, column_grain, staging, strip_size_);
      for (int64_t point = 0; point < points; ++point) {
        for_each_depth([&](int64_t k, int64_t depth, int64_t b) {
          fast_->pack_b({staging + point * strip_size_ + k * column_grain, DType::f32, column_grain}, depth,
                        column_grain, matrices + point * matrix_size_ + b + fast_->b_words(depth, column));
        });
      }
    }
  }

  void multiply_fast(const Product& all, Word* staging) const {
    for (int64_t point = 0; point < points; ++point) {
      const float* inputs = all.a + point * point_stride_;
      const auto next = std::as_bytes(std::span(inputs + point_stride_, point_stride_));
      for_each_depth([&](int64_t k, int64_t depth, int64_t b) {
        const PackedRows a = fast_->pack_a({inputs + k, DType::f32, row_stride_}, all.rows, depth, staging);
        fast_->multiply({all.rows,
                         all.columns,
                         depth,
                         a,
                         all.b + point * matrix_size_ + b,
                         static_cast<float*>(all.c) + point * point_stride_,
                         row_stride_,
                         k > 0,
                         {next}});
      });
    }
  }

  // Each point's matrix of integers is followed by its units.
  void spread_slice(int64_t first, Word* matrices, float* staging) const {
    if (fast_) return pack_slice(first, matrices, staging);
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
    float* staging = inputs + points * point_stride_;  // Floats on their way to be packed.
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
      fast_ ? multiply_fast(product, staging) : multiply(product);
      collect_tiles({products, point_stride_, row_stride_, split_.width, 0}, tile, tiles, out);
    });
  }

  Images<const T> in_;
  Images<T> out_;
  const T* weights_;
  bool turned_, integers_;
  int64_t down_, across_;   // Tiles of an image.
  const Multiplier* fast_;  // Null where the products are a plain Product.
  int64_t depth_;
  Split split_;
  int64_t row_stride_, point_stride_, matrix_size_, strip_size_, worker_size_;
  Scratch scratch_;
  T* blank_;
  int64_t* held_;  // The first channel of the slice of weights that each worker has spread.
  float* buffers_;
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
