// Sums and maxima along an axis or over a window, and their gradients. All are bound by memory.
#include <cmath>
#include <limits>

#include "kernels/cpu/threads.h"
#include "kernels/ops/contrastive.h"
#include "kernels/ops/image.h"
#include "kernels/ops/plain.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reductions.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

constexpr float lowest = -std::numeric_limits<float>::infinity();

// The sum of `length` vectors that lie `stride` apart. Adding runs of 256 first keeps long sums accurate.
template <class T, class Count>
Vec sum_down(const T* x, int64_t length, int64_t stride, Count n) {
  Vec total = zeros();
  for (int64_t begin = 0; begin < length; begin += 256) {
    Vec sum = zeros();
    for (int64_t i = begin; i < std::min(length, begin + 256); ++i) sum = sum + load(x + i * stride, n);
    total = total + sum;
  }
  return total;
}

// Where `value` replaces `best`: it is greater, or the first NaN.
HWY_INLINE Mask beats(Vec value, Vec best) { return hn::AndNot(hn::IsNaN(best), hn::Not(value <= best)); }

template <class Count>
Vec reduce_down(op::Reduce::Kind kind, const float* x, int64_t length, int64_t stride, Count n) {
  if (kind == op::Reduce::Kind::sum) return sum_down(x, length, stride, n);
  Vec best = splat(lowest);
  for (int64_t i = 0; i < length; ++i) {
    const Vec value = load(x + i * stride, n);
    best = hn::IfThenElse(beats(value, best), value, best);
  }
  return best;
}

void reduce(const op::Reduce& op, void* /*scratch*/) {
  const int64_t run = round_up(ceil_div(item_elements, std::max<int64_t>(op.length, 1)), 256);  // Columns in an item.
  const int64_t runs = ceil_div(op.inner, run);
  parallel_rows(op.outer * runs, op.length * std::min(op.inner, run), [&](int64_t item) {
    const float* x = op.x.as<float>() + item / runs * op.length * op.inner;
    float* y = op.y.as<float>() + item / runs * op.inner;
    if (op.inner > 1) {
      for_each_vector(item % runs * run, std::min(op.inner, (item % runs + 1) * run),
                      [&](int64_t i, auto n) { store(reduce_down(op.kind, x + i, op.length, op.inner, n), y + i, n); });
      return;
    }
    // Along a row: whole vectors first, then their lanes together with the ragged end.
    const int64_t vectors = op.length / lanes, ragged = op.length % lanes;
    float rest[2 * lanes];
    store(reduce_down(op.kind, x, vectors, lanes, Whole{}), rest);
    std::copy_n(x + vectors * lanes, ragged, rest + lanes);
    float result = rest[0];
    for (int64_t i = 1; i < lanes + ragged; ++i) {
      if (op.kind == op::Reduce::Kind::sum) {
        result += rest[i];
      } else if (rest[i] > result || std::isnan(rest[i])) {
        result = rest[i];
      }
    }
    *y = result;
  });
}

// Threads take columns, so every sum runs in the order of the rows.
void scatter_add_rows(const op::ScatterAddRows& op, void* /*scratch*/) {
  parallel_runs(op.width, 256, [&](int64_t begin, int64_t end) {
    for (int64_t row = 0; row < op.y_rows; ++row)
      std::fill_n(op.y.as<float>() + row * op.width + begin, end - begin, 0);
    for (int64_t row = 0; row < op.rows; ++row) {
      const float* x = op.x.as<float>() + row * op.width;
      float* y = op.y.as<float>() + op.index.as<int32_t>()[row] * op.width;
      for_each_vector(begin, end, [&](int64_t i, auto n) { store(load(y + i, n) + load(x + i, n), y + i, n); });
    }
  });
}

float dot(const float* a, const float* b, int64_t width) {
  Vec sum = zeros();
  for_each_vector(0, width, [&](int64_t i, auto n) { sum = hn::MulAdd(load(a + i, n), load(b + i, n), sum); });
  return sum_of_lanes(sum);
}

// Fuses the norm and the scaling: the row's second reading comes from the cache.
void l2_normalize(const op::L2Normalize& op, void* /*scratch*/) {
  parallel_rows(op.rows, op.width, [&](int64_t row) {
    const float* x = op.x.as<float>() + row * op.width;
    float* y = op.y.as<float>() + row * op.width;
    const float inverse = 1 / std::max(std::sqrt(dot(x, x, op.width)), float{op::L2Normalize::floor});
    for_each_vector(0, op.width, [&](int64_t i, auto n) { store(load(x + i, n) * splat(inverse), y + i, n); });
    if (op.inverse_norm) op.inverse_norm.as<float>()[row] = inverse;
  });
}

void l2_normalize_grad(const op::L2NormalizeGrad& op, void* /*scratch*/) {
  parallel_rows(op.rows, op.width, [&](int64_t row) {
    const float *y = op.y.as<float>() + row * op.width, *dy = op.dy.as<float>() + row * op.width;
    float* dx = op.dx.as<float>() + row * op.width;
    const Vec along = splat(dot(y, dy, op.width)), inverse = splat(op.inverse_norm.as<float>()[row]);
    for_each_vector(0, op.width, [&](int64_t i, auto n) {
      store(hn::NegMulAdd(load(y + i, n), along, load(dy + i, n)) * inverse, dx + i, n);
    });
  });
}

void mean_pool(const op::MeanPool& op, void* /*scratch*/) {
  with_float_type(op.x.dtype, [&]<class T>(T) {
    parallel_rows(op.batch, op.pixels * op.channels, [&](int64_t image) {
      const T* x = op.x.as<T>() + image * op.pixels * op.channels;
      float* y = op.y.as<float>() + image * op.channels;
      for_each_vector(0, op.channels, [&](int64_t c, auto n) {
        store(sum_down(x + c, op.pixels, op.channels, n) / splat(op.pixels), y + c, n);
      });
    });
  });
}

void mean_pool_grad(const op::MeanPoolGrad& op, void* /*scratch*/) {
  with_float_type(op.dx.dtype, [&]<class T>(T) {
    parallel_rows(op.batch, op.pixels * op.channels, [&](int64_t image) {
      const float* dy = op.dy.as<float>() + image * op.channels;
      T* dx = op.dx.as<T>() + image * op.pixels * op.channels;
      for_each_vector(0, op.channels, [&](int64_t c, auto n) { store(load(dy + c, n) / splat(op.pixels), dx + c, n); });
      for (int64_t pixel = 1; pixel < op.pixels; ++pixel) std::copy_n(dx, op.channels, dx + pixel * op.channels);
    });
  });
}

// Finds the maximum and its place in one pass.
template <class T>
void max_pool_row(const op::MaxPool& op, int64_t image, int64_t row) {
  const op::Window w = op.window;
  const T* x = op.x.as<T>() + image * w.height * w.width * w.channels;
  T* y = op.y.as<T>();
  uint8_t* winners = op.winner ? op.winner.as<uint8_t>() : nullptr;
  const int64_t top = row * w.stride - w.pad;
  const int64_t i_begin = std::max<int64_t>(0, -top), i_end = std::min(w.size, w.height - top);
  for (int64_t column = 0; column < w.out_width; ++column) {
    const int64_t left = column * w.stride - w.pad;
    const int64_t j_begin = std::max<int64_t>(0, -left), j_end = std::min(w.size, w.width - left);
    const int64_t out = ((image * w.out_height + row) * w.out_width + column) * w.channels;
    const Vec first_place = splat(i_begin * w.size + j_begin), size = splat(w.size);
    for_each_vector(0, w.channels, [=](int64_t c, auto n) {
      Vec best = splat(lowest), winner = first_place, row_place = first_place;
      for (int64_t i = i_begin; i < i_end; ++i, row_place = row_place + size) {
        const T* from = x + ((top + i) * w.width + left + j_begin) * w.channels + c;
        Vec place = row_place;
        for (int64_t j = j_begin; j < j_end; ++j, from += w.channels, place = place + splat(1)) {
          const Vec value = load(from, n);
          const Mask wins = beats(value, best);
          best = hn::IfThenElse(wins, value, best);
          winner = hn::IfThenElse(wins, place, winner);
        }
      }
      store(best, y + out + c, n);
      if (winners) store(winner, winners + out + c, n);
    });
  }
}

void max_pool(const op::MaxPool& op, void* /*scratch*/) {
  const op::Window& w = op.window;
  with_float_type(op.x.dtype, [&]<class T>(T) {
    parallel_rows(w.batch * w.out_height, w.width * w.channels,
                  [&](int64_t row) { max_pool_row<T>(op, row / w.out_height, row % w.out_height); });
  });
}

// Each input pixel gathers from the windows that cover it, so dx is written once and nothing is zeroed first.
template <class T>
void max_pool_grad_row(const op::MaxPoolGrad& op, int64_t image, int64_t row) {
  const op::Window w = op.window;
  const auto first_window = [&](int64_t at) { return std::max<int64_t>(0, at + w.pad - w.size + w.stride) / w.stride; };
  const int64_t i_begin = first_window(row), i_end = std::min(w.out_height, (row + w.pad) / w.stride + 1);
  for (int64_t column = 0; column < w.width; ++column) {
    const int64_t j_begin = first_window(column), j_end = std::min(w.out_width, (column + w.pad) / w.stride + 1);
    T* dx = op.dx.as<T>() + ((image * w.height + row) * w.width + column) * w.channels;
    for_each_vector(0, w.channels, [&](int64_t c, auto n) {
      Vec sum = zeros();
      for (int64_t i = i_begin; i < i_end; ++i) {
        for (int64_t j = j_begin; j < j_end; ++j) {
          const int64_t out = ((image * w.out_height + i) * w.out_width + j) * w.channels + c;
          const int64_t place = (row + w.pad - i * w.stride) * w.size + column + w.pad - j * w.stride;
          const Mask won = load(op.winner.as<uint8_t>() + out, n) == splat(place);
          sum = sum + hn::IfThenElseZero(won, load(op.dy.as<T>() + out, n));
        }
      }
      store(sum, dx + c, n);
    });
  }
}

void max_pool_grad(const op::MaxPoolGrad& op, void* /*scratch*/) {
  const op::Window& w = op.window;
  with_float_type(op.dx.dtype, [&]<class T>(T) {
    parallel_rows(w.batch * w.height, w.width * w.channels,
                  [&](int64_t row) { max_pool_grad_row<T>(op, row / w.height, row % w.height); });
  });
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

TACIT_DISPATCH(Reduce, reduce)
TACIT_DISPATCH(ScatterAddRows, scatter_add_rows)
TACIT_DISPATCH(L2Normalize, l2_normalize)
TACIT_DISPATCH(L2NormalizeGrad, l2_normalize_grad)
TACIT_DISPATCH(MeanPool, mean_pool)
TACIT_DISPATCH(MeanPoolGrad, mean_pool_grad)
TACIT_DISPATCH(MaxPool, max_pool)
TACIT_DISPATCH(MaxPoolGrad, max_pool_grad)

}  // namespace tacit::cpu
#endif
