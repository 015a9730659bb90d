// Cross-entropy with a margin. A thread takes one run of one row, which stays in its cache between the pass for its
// peak and that for its sum. Memory bounds both kernels: 4 bytes a product forwards, and up to 8 backwards.
#include "kernels/ops/margin.h"

#include <numbers>

#include "kernels/cpu/threads.h"
#include "kernels/ops/margin_row.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/margin.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.h"
#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

// Columns of one row. Those from `padding` to `end` are no classes.
struct Run {
  int64_t row, index, begin, padding, end;
  int64_t own;  // The column of the row's own class, or `padding` if that lies elsewhere.

  bool has_own() const { return own < padding; }

  // Calls visit(column, count) for the vectors of the other classes.
  template <class Visit>
  HWY_INLINE void for_each_other(const Visit& visit) const {
    for_each_vector(begin, own, visit);
    for_each_vector(own + 1, padding, visit);
  }
};

template <class Work>
void for_each_run(const op::ClassColumns& columns, const In& labels, const Work& work) {
  constexpr int64_t length = op::ClassColumns::run;
  const int64_t runs = columns.runs();
  parallel_rows(columns.rows * runs, std::min(length, columns.width), [&](int64_t item) {
    const int64_t row = item / runs, begin = item % runs * length, end = std::min(columns.width, begin + length);
    const int64_t padding = std::clamp(columns.classes, begin, end), own = labels.as<int32_t>()[row] - columns.first;
    work(Run{row, item % runs, begin, padding, end, own >= begin && own < padding ? own : padding});
  });
}

void margin_sums(const op::MarginSums& op, void* /*scratch*/) {
  for_each_run(op.columns, op.labels, [&](const Run& run) {
    const float* products = op.products.as<float>() + run.row * op.columns.width;
    const Vec to_exponent = splat(op.scale * std::numbers::log2e);
    Vec peak = splat(op::RunSums<float>::no_peak), sum = zeros();
    run.for_each_other([&](int64_t j, auto n) {
      peak = hn::Max(peak, hn::IfThenElse(hn::FirstN(floats, n), load(products + j, n), splat(-infinity)));
    });
    peak = hn::MaxOfLanes(floats, peak);
    run.for_each_other([&](int64_t j, auto n) {
      sum = sum + hn::IfThenElseZero(hn::FirstN(floats, n), falling_exp2((load(products + j, n) - peak) * to_exponent));
    });
    op.sums.as<op::RunSums<float>>()[run.index * op.columns.rows + run.row] = {hn::GetLane(peak), sum_of_lanes(sum),
                                                                               run.has_own() ? products[run.own] : 0};
  });
}

// Fuses the softmax, the margin's slope and the rounding to the type of the products that follow.
void margin_grad(const op::MarginGrad& op, void* /*scratch*/) {
  with_float_type(op.dproducts.dtype, [&]<class T>(T) {
    for_each_run(op.columns, op.labels, [&](const Run& run) {
      const float* products = op.products.as<float>() + run.row * op.columns.width;
      T* dproducts = op.dproducts.as<T>() + run.row * op.columns.width;
      const auto slopes = op.slopes.as<op::RowSlopes<float>>()[run.row];
      const float dloss = op.dloss.as<float>()[run.row];
      const Vec peak = splat(slopes.peak), factor = splat(dloss * slopes.factor);
      const Vec to_exponent = splat(op.scale * std::numbers::log2e);
      run.for_each_other([=](int64_t j, auto n) {
        const Vec slope = factor * falling_exp2((load(products + j, n) - peak) * to_exponent);
        // Subnormal factors would slow the matrix products down many times.
        store(hn::IfThenZeroElse(hn::Abs(slope) < splat(1e-25F), slope), dproducts + j, n);
      });
      if (run.has_own()) store(splat(dloss * slopes.own), dproducts + run.own, int64_t{1});
      std::fill(dproducts + run.padding, dproducts + run.end, T{});
    });
  });
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

TACIT_DISPATCH(MarginSums, margin_sums)
TACIT_DISPATCH(MarginGrad, margin_grad)

void run(const op::MarginLoss& op, void* /*scratch*/) {
  const MarginRow finish(op.margin);
  parallel_rows(op.rows, 16 * op.runs, [&](int64_t row) { finish(op, row); });
}

}  // namespace tacit::cpu
#endif
