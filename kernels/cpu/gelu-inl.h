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
template <size_t N>
HWY_INLINE Several<N> distance_from_zero(const Several<N>& z) {
  return several<N>([&](size_t i) { return hn::Min(hn::Abs(z[i]), splat(6)); });
}

// Phi(-a) for 0 <= a <= 6, to within 3e-7, from a minimax fit of its logarithm. It needs no division.
template <size_t N>
HWY_INLINE Several<N> normal_tail(const Several<N>& a) {
  return moderate_exp2(polynomial(
      a, 2.77493401e-05F, {-0.000715395236F, 0.00788534914F, -0.0530905872F, -0.45901546F, -1.15112507F, -1.F}));
}

template <size_t N>
HWY_INLINE Several<N> gelu(const Several<N>& z) {
  const Several<N> a = distance_from_zero(z), tail = normal_tail(a);
  return several<N>([&](size_t i) { return hn::NegMulAdd(a[i], tail[i], relu(z[i])); });
}

// Phi(z) + z phi(z)
template <size_t N>
HWY_INLINE Several<N> gelu_slope(const Several<N>& z) {
  const Several<N> a = distance_from_zero(z), tail = normal_tail(a);
  const Several<N> density = moderate_exp2(
      several<N>([&](size_t i) { return hn::MulAdd(a[i] * a[i], splat(-0.721347520F), splat(-1.32574806F)); }));
  return several<N>([&](size_t i) {
    const Vec at_minus_a = hn::NegMulAdd(a[i], density[i], tail[i]);
    return hn::IfThenElse(z[i] > zeros(), splat(1) - at_minus_a, at_minus_a);
  });
}

}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
