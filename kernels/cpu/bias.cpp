// A bias fused with a residual and an activation, and its gradient fused with the bias's sums. Bound by memory.
#include "kernels/ops/bias.h"

#include <cmath>

#include "kernels/cpu/channels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/bias.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

template <class T>
void add_to_rows(const op::Bias& op, int64_t begin, int64_t end) {
  const T *x = op.x.as<T>(), *residual = op.residual ? op.residual.as<T>() : nullptr;
  const float* bias = op.bias.as<float>();
  T* y = op.y.as<T>();
  const int64_t channels = op.channels;
  const Vec floor = splat(op.activation == op::Activation::relu ? 0 : -INFINITY);
  for (int64_t start = begin * channels; start < end * channels; start += channels) {
    for_each_vector(0, channels, [=](int64_t c, auto n) {
      Vec value = load(x + start + c, n) + load(bias + c, n);
      if (residual) value = value + load(residual + start + c, n);
      store(hn::IfThenZeroElse(value < floor, value), y + start + c, n);
    });
  }
}

// Sums four rows in a register at a time, so that narrow rows do not wait for their sums to pass through memory.
template <class T>
void sum_rows(const op::BiasGrad& op, int64_t begin, int64_t end, float* sums) {
  const T *dy = op.dy.as<T>(), *y = op.activation == op::Activation::relu ? op.y.as<T>() : nullptr;
  T* dx = op.dx ? op.dx.as<T>() : nullptr;
  const int64_t channels = op.channels;
  std::fill_n(sums, channels, 0.F);
  for (int64_t row = begin; row < end; row += 4) {
    const int64_t stop = std::min(row + 4, end) * channels;
    for_each_vector(0, channels, [=](int64_t c, auto n) {
      Vec sum = zeros();
      for (int64_t i = row * channels + c; i < stop; i += channels) {
        Vec g = load(dy + i, n);
        if (y) g = hn::IfThenElseZero(load(y + i, n) > zeros(), g);
        if (dx) store(g, dx + i, n);
        sum = sum + g;
      }
      store(load(sums + c, n) + sum, sums + c, n);
    });
  }
}

void bias(const op::Bias& op, void* /*scratch*/) {
  with_float_type(op.x.dtype, [&]<class T>(T) {
    parallel_runs(op.rows, item_rows(op.channels), [&](int64_t begin, int64_t end) { add_to_rows<T>(op, begin, end); });
  });
}

void bias_grad(const op::BiasGrad& op, void* scratch) {
  with_float_type(op.dy.dtype, [&]<class T>(T) {
    sum_by_channel(op, 1, scratch, op.dbias,
                   [&](int64_t begin, int64_t end, float* sums) { sum_rows<T>(op, begin, end, sums); });
  });
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

TACIT_DISPATCH(Bias, bias)
TACIT_DISPATCH(BiasGrad, bias_grad)

size_t scratch_bytes(const op::BiasGrad& op) { return channel_sums_bytes(op, 1); }

}  // namespace tacit::cpu
#endif
