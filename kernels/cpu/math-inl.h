// Highway's elementary functions, extended to the infinities and NaNs that it leaves undefined.
#if defined(TACIT_KERNELS_CPU_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TACIT_KERNELS_CPU_MATH_INL_H
#undef TACIT_KERNELS_CPU_MATH_INL_H
#else
#define TACIT_KERNELS_CPU_MATH_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <array>
#include <initializer_list>
#include <limits>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {

constexpr float infinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vec exponential(Vec x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(floats, hn::Min(x, splat(104))));  // Already infinite at 104.
}

// Vectors that are worked on together. A polynomial is one long chain, and a core overlaps too few of them by itself.
template <size_t N>
using Several = std::array<Vec, N>;

// The highest coefficient comes first.
template <size_t N>
HWY_INLINE Several<N> polynomial(const Several<N>& x, float highest, std::initializer_list<float> rest) {
  Several<N> sums{};
  TACIT_UNROLL for (Vec& sum : sums) sum = splat(highest);
  TACIT_UNROLL for (const float term : rest) {
    TACIT_UNROLL for (size_t i = 0; i < N; ++i) sums[i] = hn::MulAdd(sums[i], x[i], splat(term));
  }
  return sums;
}

template <size_t N, class Make>
HWY_INLINE Several<N> several(const Make& make) {
  Several<N> all{};
  TACIT_UNROLL for (size_t i = 0; i < N; ++i) all[i] = make(i);
  return all;
}

// Calls visit(i, how many vectors, count of lanes in each) to cover 0 ... end - 1, four vectors at a time if it can.
template <class Visit>
HWY_INLINE void for_several_vectors(int64_t end, const Visit& visit) {
  int64_t i = 0;
  for (; i + 4 * lanes <= end; i += 4 * lanes) visit(i, std::integral_constant<size_t, 4>{}, Whole{});
  for_each_vector(i, end, [&](int64_t at, auto n) TACIT_INLINE { visit(at, std::integral_constant<size_t, 1>{}, n); });
}

// 2^x for |x| <= 127, to within 3e-7, in half the instructions. A NaN stays a NaN.
template <size_t N>
HWY_INLINE Several<N> moderate_exp2(const Several<N>& x) {
  const Vec rounder = splat(0x1.8p23F + 127);
  const auto biased = several<N>([&](size_t i) { return x[i] + rounder; });  // Its low bits are the biased exponent.
  const auto fraction = several<N>([&](size_t i) { return x[i] - (biased[i] - rounder); });
  // A minimax fit between -1/2 and 1/2.
  const auto power =
      polynomial(fraction, 0.00132647273F, {0.00967151305F, 0.0555073375F, 0.240222421F, 0.693146978F, 1.F});
  return several<N>(
      [&](size_t i) { return power[i] * hn::BitCast(floats, hn::ShiftLeft<23>(hn::BitCast(words, biased[i]))); });
}

HWY_INLINE Vec moderate_exp2(Vec x) { return moderate_exp2(Several<1>{x})[0]; }

// The same for any x <= 0. Zero from -127 down.
template <size_t N>
HWY_INLINE Several<N> falling_exp2(const Several<N>& x) {
  return moderate_exp2(several<N>([&](size_t i) {
    // Max keeps a NaN in its second argument on x86 alone.
    return HWY_ARCH_X86 ? hn::Max(splat(-127), x[i]) : hn::IfThenElse(x[i] < splat(-127), splat(-127), x[i]);
  }));
}

HWY_INLINE Vec falling_exp2(Vec x) { return falling_exp2(Several<1>{x})[0]; }

HWY_INLINE Vec logarithm(Vec x) {
  const Vec undefined = hn::IfThenElse(x == zeros(), splat(-infinity), splat(std::numeric_limits<float>::quiet_NaN()));
  return hn::IfThenElse(x > zeros(), hn::IfThenElse(hn::IsInf(x), x, hn::Log(floats, x)), undefined);
}

HWY_INLINE Vec hyperbolic_tangent(Vec x) { return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(floats, x)); }

}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
