// Rounds the factors of a product to pairs of 16-bit integers.
//
// Each line that a sum runs along gets a unit of its own, which makes its Euclidean length 32,000 or less. So every
// element fits in 16 bits and, by Cauchy and Schwarz, every sum in 32. A line of n values keeps about 15 - log2(n) / 2
// bits of a typical one, where bf16 keeps 8. A NaN or an infinity makes the unit one too, and so reaches the result.
#if defined(TACIT_KERNELS_CPU_FIXED_POINT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TACIT_KERNELS_CPU_FIXED_POINT_INL_H
#undef TACIT_KERNELS_CPU_FIXED_POINT_INL_H
#else
#define TACIT_KERNELS_CPU_FIXED_POINT_INL_H
#endif

#include "kernels/cpu/product.h"
#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {

// The small term covers elements whose squares underflow.
HWY_INLINE Vec unit_for(Vec squares, float length = 32000) {
  return (hn::Sqrt(squares) + splat(1e-17F)) * splat(1 / length);
}

HWY_INLINE Vec integer_pair(Vec first, Vec second, Vec per_unit) {
  const Vec rounder = splat(0x1.8p23F);  // Adding it leaves the nearest integer in the low bits.
  const auto low = hn::BitCast(words, hn::MulAdd(first, per_unit, rounder));
  const auto high = hn::BitCast(words, hn::MulAdd(second, per_unit, rounder));
  constexpr hn::Repartition<uint16_t, Floats> halves;
  return hn::BitCast(floats, hn::OddEven(hn::BitCast(halves, hn::ShiftLeft<16>(high)), hn::BitCast(halves, low)));
}

// Lane i is the sum of all lanes of vector i.
HWY_INLINE Vec totals_of(Vec (&vectors)[lanes]) {
  TACIT_UNROLL for (int64_t count = lanes / 2; count > 0; count /= 2) {
    TACIT_UNROLL for (int64_t i = 0; i < count; ++i) {
      const Vec low = vectors[2 * i], high = vectors[2 * i + 1];
      vectors[i] = hn::ConcatEven(floats, high, low) + hn::ConcatOdd(floats, high, low);
    }
  }
  return vectors[0];
}

// Word i of a line, in the two functions below, pairs element i with the element half a line further on.

// For sums down `rows` rows, of a few vectors of columns.
template <int Vectors>
void round_columns(const float* from, int64_t from_stride, int64_t rows, Word* to, int64_t to_stride, float* units) {
  const int64_t half = ceil_div(rows, 2);
  const auto for_each_pair = [&](const auto& visit) TACIT_INLINE {
    for (int64_t row = 0; row < half; ++row) {
      TACIT_UNROLL for (int j = 0; j < Vectors; ++j) {
        const float* first = from + row * from_stride + j * lanes;
        visit(row, j, load(first), HWY_LIKELY(row + half < rows) ? load(first + half * from_stride) : zeros());
      }
    }
  };
  Vec squares[Vectors], per_unit[Vectors];
  TACIT_UNROLL for (Vec& sum : squares) sum = zeros();
  for_each_pair([&](int64_t /*row*/, int j, Vec a, Vec b) { squares[j] = squares[j] + hn::MulAdd(a, a, b * b); });
  TACIT_UNROLL for (int j = 0; j < Vectors; ++j) {
    store(unit_for(squares[j]), units + j * lanes);
    per_unit[j] = splat(1) / load(units + j * lanes);
  }
  for_each_pair([&](int64_t row, int j, Vec a, Vec b) {
    store(integer_pair(a, b, per_unit[j]), to + row * to_stride + j * lanes);
  });
}

// For sums along rows, whose width is a multiple of four vectors. Rows of `to` and of `units` lie `to_stride` apart.
template <int64_t Rows>
void round_rows(const float* from, int64_t from_stride, int64_t width, Word* to, float* units, int64_t to_stride) {
  constexpr int64_t group = lanes * 3 / 4;
  static_assert(Rows % group == 0);
  HWY_ALIGN float unit[Rows + lanes], per_unit[Rows + lanes];
  for (int64_t row = 0; row < Rows; row += group) {
    Vec squares[lanes];
    TACIT_UNROLL for (Vec& sum : squares) sum = zeros();
    for (int64_t c = 0; c < width; c += lanes) {
      const float* next = from + row * from_stride + c;
      TACIT_UNROLL for (int64_t i = 0; i < group; ++i, next += from_stride) {
        const Vec value = load(pin(next));
        squares[i] = hn::MulAdd(value, value, squares[i]);
      }
    }
    store(unit_for(totals_of(squares)), unit + row);
    store(splat(1) / load(unit + row), per_unit + row);
  }
  for (int64_t row = 0; row < Rows; ++row, from += from_stride, to += to_stride) {
    units[row * to_stride] = unit[row];
    const Vec factor = splat(per_unit[row]);
    for (int64_t c = 0; c < width / 2; c += 2 * lanes) {
      TACIT_UNROLL for (int64_t i = c; i < c + 2 * lanes; i += lanes) {
        store(integer_pair(load(from + i), load(from + width / 2 + i), factor), to + i);
      }
    }
  }
}

}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
