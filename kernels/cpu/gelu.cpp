// GELU and SwiGLU fused with a bias, and their gradients fused with that bias's. Bound by memory in fp32, and by
// their arithmetic in bf16.
#include "kernels/ops/gelu.h"

#include <numbers>

#include "kernels/cpu/channels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gelu.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gelu-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

// An op's x + bias, where rows are `width` long.
template <class T>
struct Biased {
  const T* x;
  const float* bias;
  int64_t width;

  Biased(const auto& op, int64_t width)
      : x(op.x.template as<T>()), bias(op.bias ? op.bias.template as<float>() : nullptr), width(width) {}
  HWY_INLINE Vec operator()(int64_t row, int64_t c, auto n) const {
    const Vec value = load(x + row * width + c, n);
    return bias ? value + load(bias + c, n) : value;
  }
};

HWY_INLINE Vec sigmoid(Vec z) {
  const Vec small = falling_exp2(hn::Abs(z) * splat(-std::numbers::log2e_v<float>));
  return hn::IfThenElse(z > zeros(), splat(1), small) / (splat(1) + small);
}

void gelu_rows(const op::Gelu& op, void* /*scratch*/) {
  with_float_type(op.x.dtype, [&]<class T>(T) {
    parallel_rows(op.rows, op.channels, [&](int64_t row) {
      const Biased<T> z(op, op.channels);
      T* y = op.y.as<T>() + row * op.channels;
      for_several_vectors(op.channels, [=](int64_t c, auto vectors, auto n) TACIT_INLINE {
        const auto values = gelu(several<vectors>([&](int64_t i) { return z(row, c + i * lanes, n); }));
        TACIT_UNROLL for (size_t i = 0; i < decltype(vectors)::value; ++i) store(values[i], y + c + i * lanes, n);
      });
    });
  });
}

void gelu_grad(const op::GeluGrad& op, void* scratch) {
  with_float_type(op.x.dtype, [&]<class T>(T) {
    sum_by_channel(op, 1, scratch, op.dbias, [&](int64_t begin, int64_t end, float* sums) {
      const Biased<T> z(op, op.channels);
      std::fill_n(sums, op.channels, 0.F);
      for (int64_t row = begin; row < end; ++row) {
        const T* dy = op.dy.as<T>() + row * op.channels;
        T* dx = op.dx.as<T>() + row * op.channels;
        for_several_vectors(op.channels, [=](int64_t c, auto vectors, auto n) TACIT_INLINE {
          const auto slopes = gelu_slope(several<vectors>([&](int64_t i) { return z(row, c + i * lanes, n); }));
          TACIT_UNROLL for (size_t i = 0; i < decltype(vectors)::value; ++i, c += lanes) {
            const Vec dz = load(dy + c, n) * slopes[i];
            store(dz, dx + c, n);
            add_to(sums + c, dz, n);
          }
        });
      }
    });
  });
}

void swiglu_rows(const op::Swiglu& op, void* /*scratch*/) {
  with_float_type(op.x.dtype, [&]<class T>(T) {
    parallel_rows(op.rows, op.channels, [&](int64_t row) {
      const int64_t half = op.channels;
      const Biased<T> z(op, 2 * half);
      T* y = op.y.as<T>() + row * half;
      for_each_vector(0, half, [=](int64_t c, auto n) {
        const Vec a = z(row, c, n);
        store(a * sigmoid(a) * z(row, half + c, n), y + c, n);
      });
    });
  });
}

void swiglu_grad(const op::SwigluGrad& op, void* scratch) {
  with_float_type(op.x.dtype, [&]<class T>(T) {
    sum_by_channel(op, 2, scratch, op.dbias, [&](int64_t begin, int64_t end, float* sums) {
      const int64_t half = op.channels;
      const Biased<T> z(op, 2 * half);
      std::fill_n(sums, 2 * half, 0.F);
      for (int64_t row = begin; row < end; ++row) {
        const T* dy = op.dy.as<T>() + row * half;
        T* dx = op.dx.as<T>() + row * 2 * half;
        for_each_vector(0, half, [=](int64_t c, auto n) {
          const Vec a = z(row, c, n), b = z(row, half + c, n), gate = sigmoid(a), gated = load(dy + c, n) * gate;
          const Vec da = gated * b * hn::MulAdd(a, splat(1) - gate, splat(1)), db = gated * a;
          store(da, dx + c, n);
          store(db, dx + half + c, n);
          add_to(sums + c, da, n);
          add_to(sums + half + c, db, n);
        });
      }
    });
  });
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

TACIT_DISPATCH(Gelu, gelu_rows)
TACIT_DISPATCH(GeluGrad, gelu_grad)
TACIT_DISPATCH(Swiglu, swiglu_rows)
TACIT_DISPATCH(SwigluGrad, swiglu_grad)

size_t scratch_bytes(const op::GeluGrad& op) { return channel_sums_bytes(op, 1); }
size_t scratch_bytes(const op::SwigluGrad& op) { return channel_sums_bytes(op, 2); }

}  // namespace tacit::cpu
#endif
