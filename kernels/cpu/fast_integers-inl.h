// The product of int16_multiplier.cpp for AVX2 without VNNI, by the identity of fast_multiplier.cpp on pairs of words.
// It takes as many instructions as the plain way, but only a quarter of them multiply, so they keep all four of a Zen
// core's vector pipes busy. Bound by those. Integers wrap, so the sums are exactly the plain ones, provided that a
// term of A plus one of B fits in 16 bits.
#if defined(TACIT_KERNELS_CPU_FAST_INTEGERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TACIT_KERNELS_CPU_FAST_INTEGERS_INL_H
#undef TACIT_KERNELS_CPU_FAST_INTEGERS_INL_H
#else
#define TACIT_KERNELS_CPU_FAST_INTEGERS_INL_H
#endif

#include "kernels/cpu/pack-inl.h"

#if HWY_TARGET == HWY_AVX2
HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE::fast_integers {

constexpr int64_t strip_rows = 4, panel_width = 16, turn = 4;  // The last counts words.

HWY_INLINE __m256i load_words(const Word* from) { return _mm256_castps_si256(load(from).raw); }
HWY_INLINE __m256i splat_word(const Word* from) { return _mm256_castps_si256(splat(*from).raw); }
HWY_INLINE void store_words(__m256i v, Word* to) { store(Vec{_mm256_castsi256_ps(v)}, to); }

// A line's start is minus the sum of w0 w1 over its pairs of words. `count` is a multiple of a vector.
HWY_INLINE void start_rows(const Word* a, int64_t stride, int64_t rows, int64_t count, Word* starts) {
  for (int64_t row = 0; row < rows; row += lanes, a += lanes * stride) {
    __m256i sums[lanes] = {};
    for (int64_t k = 0; k < count; k += lanes) {
      const Word* at = a + k;
      TACIT_UNROLL for (int64_t i = 0; i < lanes; ++i, pin(at += stride)) {
        const __m256i pairs = load_words(at);
        sums[i] = _mm256_sub_epi32(sums[i], _mm256_madd_epi16(pairs, _mm256_srli_epi64(pairs, 32)));
      }
    }
    const auto four = [&](int i) HWY_ATTR {
      return _mm256_hadd_epi32(_mm256_hadd_epi32(sums[i], sums[i + 1]), _mm256_hadd_epi32(sums[i + 2], sums[i + 3]));
    };
    const __m256i low = four(0), high = four(4);
    store_words(
        _mm256_add_epi32(_mm256_permute2x128_si256(low, high, 0x20), _mm256_permute2x128_si256(low, high, 0x31)),
        starts + row);
  }
}

// A panel's starts follow its words.
HWY_INLINE void start_panel(Word* b, int64_t count) {
  __m256i sums[2] = {};
  for (const Word* end = b + count * panel_width; b < end; b += 2 * panel_width) {
    TACIT_UNROLL for (int j = 0; j < 2; ++j) {
      const __m256i products = _mm256_madd_epi16(load_words(b + j * lanes), load_words(b + panel_width + j * lanes));
      sums[j] = _mm256_sub_epi32(sums[j], products);
    }
  }
  TACIT_UNROLL for (int j = 0; j < 2; ++j) store_words(sums[j], b + j * lanes);
}

// This order was the quickest on Zen 3, and needs all 16 registers.
HWY_INLINE void add_pair(__m256i a0, __m256i a1, const __m256i (&b)[4], __m256i (&sums)[2]) {
  __m256i left, right;
  asm volatile(
      "vpaddw %[b2], %[a0], %[left]\n\tvpaddw %[b3], %[a0], %[a0]\n\t"
      "vpaddw %[b0], %[a1], %[right]\n\tvpaddw %[b1], %[a1], %[a1]\n\t"
      "vpmaddwd %[left], %[right], %[left]\n\tvpmaddwd %[a0], %[a1], %[a0]\n\t"
      "vpaddd %[left], %[s0], %[s0]\n\tvpaddd %[a0], %[s1], %[s1]"
      : [s0] "+x"(sums[0]), [s1] "+x"(sums[1]), [a0] "+x"(a0), [a1] "+x"(a1), [left] "=&x"(left), [right] "=&x"(right)
      : [b0] "x"(b[0]), [b1] "x"(b[1]), [b2] "x"(b[2]), [b3] "x"(b[3]));
}

// What lies beside the packed rows of A.
struct RowNumbers {
  const Word *starts, *units;
};

// A panel is `height` rows of words, then its starts, and then its units.
template <bool Add>
HWY_NOINLINE void multiply_panel(const Block& block, const RowNumbers numbers, const Word* panel, int64_t height,
                                 float* c, Lookahead& shared) {
  const int64_t count = round_up(ceil_div(block.depth, 2), turn), rows = block.rows;
  const int64_t a_stride = block.a.stride, c_stride = block.c_stride;
  const Word* tail = panel + height * panel_width;
  Lookahead ahead = shared;
  for (int64_t row = 0; row < rows; row += strip_rows) {
    ahead.step();
    __m256i sums[strip_rows][2];
    TACIT_UNROLL for (int i = 0; i < strip_rows; ++i) {
      if (Add) __builtin_prefetch(c + i * c_stride, 1);
      TACIT_UNROLL for (int j = 0; j < 2; ++j) {
        sums[i][j] = _mm256_add_epi32(splat_word(numbers.starts + row + i), load_words(tail + j * lanes));
      }
    }
    const Word *upper = block.a.data + row * a_stride, *lower = upper + 2 * a_stride, *b = panel;
    do {
      TACIT_UNROLL for (int k = 0; k < turn; k += 2) {
        __m256i columns[4];
        TACIT_UNROLL for (int j = 0; j < 4; ++j) columns[j] = load_words(b + k * panel_width + j * lanes);
        TACIT_UNROLL for (int i = 0; i < strip_rows; ++i) {
          const Word* a = (i < 2 ? upper : lower) + i % 2 * a_stride + k;
          add_pair(splat_word(a), splat_word(a + 1), columns, sums[i]);
        }
      }
      pin(upper += turn), pin(lower += turn);
    } while (pin(b += turn * panel_width) < panel + count * panel_width);
    TACIT_UNROLL for (int i = 0; i < strip_rows; ++i, c += c_stride) {
      if (row + i == rows) break;
      TACIT_UNROLL for (int j = 0; j < 2; ++j) {
        const Vec sum = Vec{_mm256_cvtepi32_ps(sums[i][j])} * splat(numbers.units[row + i]);
        const Vec unit = load(tail + panel_width + j * lanes);
        store(Add ? hn::MulAdd(sum, unit, load(c + j * lanes)) : sum * unit, c + j * lanes);
      }
    }
  }
  shared = ahead;
}

HWY_INLINE void multiply(const Block& block, const RowNumbers& numbers, int64_t height) {
  Lookahead ahead(block, ceil_div(block.columns, panel_width) * ceil_div(block.rows, strip_rows));
  for (int64_t column = 0; column < block.columns; column += panel_width) {
    (block.add ? multiply_panel<true> : multiply_panel<false>)(block, numbers, block.b + column * (height + 2), height,
                                                               block.c + column, ahead);
  }
}

}  // namespace tacit::cpu::HWY_NAMESPACE::fast_integers
HWY_AFTER_NAMESPACE();
#endif

#endif
