// Highway's elementary functions, extended to the infinities and NaNs that it leaves undefined.
#if defined(TACIT_KERNELS_CPU_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TACIT_KERNELS_CPU_MATH_INL_H
#undef TACIT_KERNELS_CPU_MATH_INL_H
#else
#define TACIT_KERNELS_CPU_MATH_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <initializer_list>
#include <limits>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {

constexpr float infinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vec exponential(Vec x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(floats, hn::Min(x, splat(104))));  // Already infinite at 104.
}

// 2^x for |x| <= 127, to within 3e-7, in half the instructions. A NaN stays a NaN.
HWY_INLINE Vec moderate_exp2(Vec x) {
  const Vec rounder = splat(0x1.8p23F + 127), biased = x + rounder;  // Its low bits are now the biased exponent.
  const Vec fraction = x - (biased - rounder);
  Vec power = splat(0.00132647273F);  // A minimax fit between -1/2 and 1/2.
  TACIT_UNROLL for (const float term : {0.00967151305F, 0.0555073375F, 0.240222421F, 0.693146978F, 1.F}) power =
      hn::MulAdd(power, fraction, splat(term));
  return power * hn::BitCast(floats, hn::ShiftLeft<23>(hn::BitCast(words, biased)));
}

// The same for any x <= 0. Zero from -127 down.
HWY_INLINE Vec falling_exp2(Vec x) { return moderate_exp2(hn::IfThenElse(x < splat(-127), splat(-127), x)); }

HWY_INLINE Vec logarithm(Vec x) {
  const Vec undefined = hn::IfThenElse(x == zeros(), splat(-infinity), splat(std::numeric_limits<float>::quiet_NaN()));
  return hn::IfThenElse(x > zeros(), hn::IfThenElse(hn::IsInf(x), x, hn::Log(floats, x)), undefined);
}

HWY_INLINE Vec hyperbolic_tangent(Vec x) { return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(floats, x)); }

}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
