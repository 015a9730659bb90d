// GELU and its slope, for the kernels that fuse them.
#if defined(TACIT_KERNELS_CPU_GELU_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TACIT_KERNELS_CPU_GELU_INL_H
#undef TACIT_KERNELS_CPU_GELU_INL_H
#else
#define TACIT_KERNELS_CPU_GELU_INL_H
#endif

#include "kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {

// |z|, or 6 where the normal distribution's tail has become too small to matter.
HWY_INLINE Vec distance_from_zero(Vec z) { return hn::Min(hn::Abs(z), splat(6)); }

// Phi(-a) for 0 <= a <= 6, to within 3e-7, from a minimax fit of its logarithm. It needs no division.
HWY_INLINE Vec normal_tail(Vec a) {
  Vec log2 = splat(2.77493401e-05F);
  TACIT_UNROLL for (const float term :
                    {-0.000715395236F, 0.00788534914F, -0.0530905872F, -0.45901546F, -1.15112507F, -1.F}) {
    log2 = hn::MulAdd(log2, a, splat(term));
  }
  return moderate_exp2(log2);
}

HWY_INLINE Vec gelu(Vec z) {
  const Vec a = distance_from_zero(z);
  return hn::NegMulAdd(a, normal_tail(a), relu(z));
}

// Phi(z) + z phi(z)
HWY_INLINE Vec gelu_slope(Vec z) {
  const Vec a = distance_from_zero(z);
  const Vec density = moderate_exp2(hn::MulAdd(a * a, splat(-0.721347520F), splat(-1.32574806F)));
  const Vec at_minus_a = hn::NegMulAdd(a, density, normal_tail(a));
  return hn::IfThenElse(z > zeros(), splat(1) - at_minus_a, at_minus_a);
}

}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
