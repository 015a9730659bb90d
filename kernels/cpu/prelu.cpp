// PReLU fused with a bias and a residual, and its gradient fused with the sums for both vectors. Bound by memory.
#include "kernels/ops/prelu.h"

#include "kernels/cpu/channels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/prelu.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

template <class T>
void rectify_rows(const op::Prelu& op, int64_t begin, int64_t end) {
  const T *x = op.x.as<T>(), *residual = op.residual ? op.residual.as<T>() : nullptr;
  const float *bias = op.bias ? op.bias.as<float>() : nullptr, *slopes = op.slopes.as<float>();
  T* y = op.y.as<T>();
  const int64_t channels = op.channels;
  for (int64_t start = begin * channels; start < end * channels; start += channels) {
    for_each_vector(0, channels, [=](int64_t c, auto n) {
      Vec z = load(x + start + c, n);
      if (bias) z = z + load(bias + c, n);
      z = hn::IfThenElse(z > zeros(), z, z * load(slopes + c, n));
      store(residual ? z + load(residual + start + c, n) : z, y + start + c, n);
    });
  }
}

// `sums` is [2, channels]. Four rows at a time meet in registers.
template <class T>
void differentiate_rows(const op::PreluGrad& op, int64_t begin, int64_t end, float* sums) {
  const T *dy = op.dy.as<T>(), *x = op.x.as<T>();
  const float *biases = op.bias ? op.bias.as<float>() : nullptr, *slopes = op.slopes.as<float>();
  T* dx = op.dx.as<T>();
  const int64_t channels = op.channels;
  std::fill_n(sums, 2 * channels, 0.F);
  for (int64_t row = begin; row < end; row += 4) {
    const int64_t stop = std::min(row + 4, end) * channels;
    for_each_vector(0, channels, [=](int64_t c, auto n) {
      const Vec bias = biases ? load(biases + c, n) : zeros(), slope = load(slopes + c, n);
      Vec dbias = load(sums + c, n), dslope = load(sums + channels + c, n);
      for (int64_t i = row * channels + c; i < stop; i += channels) {
        const Vec z = load(x + i, n) + bias, g = load(dy + i, n), dz = hn::IfThenElse(z > zeros(), g, g * slope);
        store(dz, dx + i, n);
        dbias = dbias + dz;
        dslope = hn::MulAdd(hn::IfThenZeroElse(z > zeros(), z), g, dslope);
      }
      store(dbias, sums + c, n);
      store(dslope, sums + channels + c, n);
    });
  }
}

void prelu(const op::Prelu& op, void* /*scratch*/) {
  with_float_type(op.x.dtype, [&]<class T>(T) {
    parallel_runs(op.rows, item_rows(op.channels),
                  [&](int64_t begin, int64_t end) { rectify_rows<T>(op, begin, end); });
  });
}

void prelu_grad(const op::PreluGrad& op, void* scratch) {
  with_float_type(op.dy.dtype, [&]<class T>(T) {
    sum_by_channel(op, 2, scratch, op.sums,
                   [&](int64_t begin, int64_t end, float* sums) { differentiate_rows<T>(op, begin, end, sums); });
  });
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

TACIT_DISPATCH(Prelu, prelu)
TACIT_DISPATCH(PreluGrad, prelu_grad)

size_t scratch_bytes(const op::PreluGrad& op) { return channel_sums_bytes(op, 2); }

}  // namespace tacit::cpu
#endif
