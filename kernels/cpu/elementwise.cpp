// Ops that treat each element alone, the optimiser among them. All are bound by memory.
#include <atomic>
#include <limits>

#include "kernels/cpu/threads.h"
#include "kernels/ops/image.h"
#include "kernels/ops/plain.h"
#include "kernels/ops/update.h"
#include "kernels/scalars.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.h"
#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

template <class Visit>
void parallel_vectors(int64_t count, const Visit& visit) {
  parallel_runs(count, item_elements, [&](int64_t begin, int64_t end) { for_each_vector(begin, end, visit); });
}

void fill(const op::Fill& op, void* /*scratch*/) {
  with_float_type(op.y.dtype, [&]<class T>(T) {
    parallel_vectors(op.count, [&](int64_t i, auto n) { store(splat(op.value), op.y.as<T>() + i, n); });
  });
}

void cast(const op::Cast& op, void* /*scratch*/) {
  with_float_type(op.x.dtype, [&]<class From>(From) {
    with_float_type(op.y.dtype, [&]<class To>(To) {
      const From* x = op.x.as<From>();
      To* y = op.y.as<To>();
      parallel_vectors(op.count, [=](int64_t i, auto n) { store(load(x + i, n), y + i, n); });
    });
  });
}

Vec evaluate(const op::Unary& op, Vec x) {
  using enum op::Unary::Kind;
  switch (op.kind) {
    case affine: return hn::MulAdd(x, splat(op.scale), splat(op.shift));
    case exp: return exponential(x);
    case log: return logarithm(x);
    case sqrt: return hn::Sqrt(x);
    case tanh: return hyperbolic_tangent(x);
    case relu: break;
  }
  return HWY_NAMESPACE::relu(x);
}

void unary(const op::Unary& op, void* /*scratch*/) {
  parallel_vectors(op.count, [&](int64_t i, auto n) {
    store(evaluate(op, load(op.x.as<float>() + i, n)), op.y.as<float>() + i, n);
  });
}

HWY_INLINE Vec evaluate(op::Binary::Kind kind, Vec a, Vec b) {
  using enum op::Binary::Kind;
  if (HWY_LIKELY(kind == add)) return a + b;  // Gradients of activations meet here.
  switch (kind) {
    case subtract: return a - b;
    case multiply: return a * b;
    case divide: return a / b;
    case greater: return hn::IfThenElseZero(a > b, splat(1));
    default: return hn::IfThenElseZero(a == b, splat(1));
  }
}

void binary(const op::Binary& op, void* /*scratch*/) {
  with_float_type(op.y.dtype, [&]<class T>(T) {
    const T *a = op.a.as<T>(), *b = op.b.as<T>();
    T* y = op.y.as<T>();
    parallel_vectors(op.count, [a, b, y, kind = op.kind](int64_t i, auto n) {
      store(evaluate(kind, load(a + i, n), load(b + i, n)), y + i, n);
    });
  });
}

void standardize(const op::Standardize& op, void* /*scratch*/) {
  float scale[lanes + 2], shift[lanes + 2];  // A vector that starts at channel c reads these from c on.
  for (int64_t i = 0; i < lanes + 2; ++i) {
    scale[i] = static_cast<float>(op.scale[i % 3]);
    shift[i] = static_cast<float>(op.shift[i % 3]);
  }
  with_float_type(op.y.dtype, [&]<class T>(T) {
    parallel_vectors(op.pixels * 3, [&](int64_t i, auto n) {
      const Vec pixels = load(op.x.as<uint8_t>() + i, n);
      store(hn::MulAdd(pixels, load(scale + i % 3), load(shift + i % 3)), op.y.as<T>() + i, n);
    });
  });
}

// A pixel at a time, as its channels seldom fill whole vectors. Bound by memory.
void standardize_bands(const op::StandardizeBands& op, void* /*scratch*/) {
  const float *scale = op.affine.as<float>(), *shift = scale + op.channels;
  with_float_type(op.y.dtype, [&]<class T>(T) {
    parallel_rows(op.pixels, op.channels, [&](int64_t pixel) {
      const float* x = op.x.as<float>() + pixel * op.bands;
      T* y = op.y.as<T>() + pixel * op.channels;
      for_each_vector(0, op.channels, [&](int64_t c, auto n) {
        const Vec levels = op.bands == 1 ? splat(*x) : load(x + c, n);
        store(hn::MulAdd(levels, load(scale + c, n), load(shift + c, n)), y + c, n);
      });
    });
  });
}

void all_finite(const op::AllFinite& op, void* /*scratch*/) {
  std::atomic<bool> finite = true;
  parallel_vectors(op.count, [&](int64_t i, auto n) {
    if (!hn::AllTrue(floats, hn::IsFinite(load(op.x.as<float>() + i, n)))) finite = false;
  });
  *op.y.as<float>() = finite ? 1 : 0;
}

void queue_push(const op::QueuePush& op, void* /*scratch*/) {
  if (!is_enabled<float>(op.enabled)) return;
  int32_t& position = *op.position.as<int32_t>();
  with_float_type(op.queue.dtype, [&]<class T>(T) {
    parallel_rows(op.rows, op.width, [&](int64_t row) {
      const float* key = op.keys.as<float>() + row * op.width;
      T* slot = op.queue.as<T>() + (position + row) % op.capacity * op.width;
      for_each_vector(0, op.width, [&](int64_t i, auto n) { store(load(key + i, n), slot + i, n); });
    });
  });
  position = static_cast<int32_t>((position + op.rows) % op.capacity);
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

TACIT_DISPATCH(Fill, fill)
TACIT_DISPATCH(Cast, cast)
TACIT_DISPATCH(Unary, unary)
TACIT_DISPATCH(Binary, binary)
TACIT_DISPATCH(Standardize, standardize)
TACIT_DISPATCH(StandardizeBands, standardize_bands)
TACIT_DISPATCH(AllFinite, all_finite)
TACIT_DISPATCH(QueuePush, queue_push)

}  // namespace tacit::cpu
#endif
