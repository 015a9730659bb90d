// Vectors of floats that load from and store to any element type, whole or in part.
// Included once for each instruction set, after <hwy/foreach_target.h>: hence the toggling guard.
#if defined(TACIT_KERNELS_CPU_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TACIT_KERNELS_CPU_SIMD_INL_H
#undef TACIT_KERNELS_CPU_SIMD_INL_H
#else
#define TACIT_KERNELS_CPU_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/cpu/vnni.h"
#include "kernels/dtype.h"

// Before a loop with a constant count whose arrays must live in registers.
#define TACIT_UNROLL _Pragma("GCC unroll 36")

// After the parameters of a lambda whose vectors must stay in registers.
#define TACIT_INLINE __attribute__((always_inline))

// Defines `run` for an op as a call of the best version of `kernel` for this CPU.
#define TACIT_DISPATCH(Op, kernel) \
  HWY_EXPORT(kernel);              \
  void run(const op::Op& op, void* scratch) { HWY_DYNAMIC_DISPATCH(kernel)(op, scratch); }

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Bf16 = uint16_t;
using Floats = hn::CappedTag<float, 16>;
using Vec = hn::Vec<Floats>;
using Mask = hn::Mask<Floats>;
constexpr Floats floats;
constexpr hn::Rebind<uint32_t, Floats> words;
constexpr hn::Rebind<int32_t, Floats> integers;
constexpr int64_t lanes = hn::MaxLanes(floats);

// In place of a count of lanes: all of them.
using Whole = std::integral_constant<int64_t, lanes>;

HWY_INLINE Vec splat(float value) { return hn::Set(floats, value); }
HWY_INLINE Vec zeros() { return hn::Zero(floats); }
HWY_INLINE float sum_of_lanes(Vec v) { return hn::GetLane(hn::SumOfLanes(floats, v)); }
HWY_INLINE Vec relu(Vec v) { return hn::IfThenZeroElse(v < zeros(), v); }  // Max would hide a NaN.

// Hides where an address or index came from. Otherwise the compiler precomputes one for each unrolled step, and keeps
// dozens of them on the stack.
template <class T>
HWY_INLINE T pin(T& value) {
  asm("" : "+r"(value));
  return value;
}

// Whether this version may use AVX-512 BF16. Highway 1.0 has no target for it, so its instructions are inline assembly.
HWY_INLINE bool native_bf16() {
#if HWY_TARGET == HWY_AVX3
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

// Whether this version may add integer products in one instruction. Those are inline assembly too.
constexpr bool may_have_vnni = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2;
HWY_INLINE bool has_vnni() { return may_have_vnni && cpu_has_vnni(HWY_TARGET == HWY_AVX3); }

// Each lane's upper half is its value as bf16, rounded to nearest even. Highway's DemoteTo would truncate.
HWY_INLINE auto round_to_bf16(Vec v) {
  const auto bits = hn::BitCast(words, v);
  const auto rounded = bits + hn::Set(words, 0x7fff) + (hn::ShiftRight<16>(bits) & hn::Set(words, 1));
  return rounded | hn::BitCast(words, hn::VecFromMask(floats, hn::IsNaN(v)));  // All ones are a NaN too.
}

HWY_INLINE Vec load(const float* from, Whole /*count*/ = {}) { return hn::LoadU(floats, from); }

HWY_INLINE Vec load(const Bf16* from, Whole /*count*/ = {}) {
#if HWY_TARGET == HWY_AVX2  // One shuffle, where widening and shifting take three operations on Zen.
  const __m256i twice = _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
  const __m256i order =
      _mm256_setr_epi16(-1, 0x100, -1, 0x302, -1, 0x504, -1, 0x706, -1, 0x908, -1, 0xb0a, -1, 0xd0c, -1, 0xf0e);
  return Vec{_mm256_castsi256_ps(_mm256_shuffle_epi8(twice, order))};
#else
  return hn::BitCast(floats, hn::ShiftLeft<16>(hn::PromoteTo(words, hn::LoadU(hn::Rebind<Bf16, Floats>(), from))));
#endif
}

HWY_INLINE Vec load(const uint8_t* from, Whole /*count*/ = {}) {
  return hn::ConvertTo(floats, hn::PromoteTo(integers, hn::LoadU(hn::Rebind<uint8_t, Floats>(), from)));
}

HWY_INLINE void store(Vec v, float* to, Whole /*count*/ = {}) { hn::StoreU(v, floats, to); }

// Subnormal values may become zero.
HWY_INLINE void store(Vec v, Bf16* to, Whole /*count*/ = {}) {
  constexpr hn::Rebind<Bf16, Floats> halves;
#if HWY_TARGET == HWY_AVX3
  if (HWY_LIKELY(native_bf16())) {
    hn::Vec<decltype(halves)> narrow;
    asm("vcvtneps2bf16 %1, %0" : "=v"(narrow.raw) : "v"(v.raw));
    return hn::StoreU(narrow, halves, to);
  }
#endif
#if HWY_TARGET == HWY_AVX2
  const __m256i uppers = _mm256_shuffle_epi8(round_to_bf16(v).raw, _mm256_set1_epi64x(0x0f0e0b0a07060302));
  const __m128i both = _mm_unpacklo_epi64(_mm256_castsi256_si128(uppers), _mm256_extracti128_si256(uppers, 1));
  hn::StoreU(hn::Vec<decltype(halves)>{both}, halves, to);
#else
  hn::StoreU(hn::DemoteTo(halves, hn::BitCast(integers, hn::ShiftRight<16>(round_to_bf16(v)))), halves, to);
#endif
}

// Rounds to nearest and saturates.
HWY_INLINE void store(Vec v, uint8_t* to, Whole /*count*/ = {}) {
  constexpr hn::Rebind<uint8_t, Floats> bytes;
  hn::StoreU(hn::DemoteTo(bytes, hn::NearestInt(v)), bytes, to);
}

// The first `count` lanes, and zeros. Touches nothing beyond them.
template <class T>
HWY_INLINE Vec load(const T* from, int64_t count) {
  T padded[lanes] = {};
  std::memcpy(padded, from, count * sizeof(T));
  return load(padded);
}

template <class T>
HWY_INLINE void store(Vec v, T* to, int64_t count) {
  T padded[lanes];
  store(v, padded);
  std::memcpy(to, padded, count * sizeof(T));
}

HWY_INLINE void add_to(float* sums, Vec term, auto n) { store(load(sums, n) + term, sums, n); }

// Calls visit(i, count) for each vector of begin ... end - 1. `count` is Whole, except at a ragged end.
template <class Visit>
HWY_INLINE void for_each_vector(int64_t begin, int64_t end, const Visit& visit) {
  int64_t i = begin;
  for (; i + lanes <= end; i += lanes) visit(i, Whole{});
  if (HWY_UNLIKELY(i < end)) visit(i, (end - i) & (lanes - 1));  // The mask shows GCC that no copy overflows.
}

// The sum of term(i, count) over a row's vectors, whatever it gives in the lanes past the end.
template <class Term>
HWY_INLINE float sum_along(int64_t width, const Term& term) {
  Vec sum = zeros();
  for_each_vector(0, width,
                  [&](int64_t i, auto n) { sum = sum + hn::IfThenElseZero(hn::FirstN(floats, n), term(i, n)); });
  return sum_of_lanes(sum);
}

// Calls visit(T{}), where T is how `dtype`, fp32 or bf16, is stored.
template <class Visit>
HWY_INLINE void with_float_type(DType dtype, const Visit& visit) {
  if (dtype == DType::bf16) {
    visit(Bf16{});
  } else {
    visit(float{});
  }
}

}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
