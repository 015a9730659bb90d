// The words of a Product: how they multiply, and how vectors are rearranged into them.
#if defined(TACIT_KERNELS_CPU_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TACIT_KERNELS_CPU_PACK_INL_H
#undef TACIT_KERNELS_CPU_PACK_INL_H
#else
#define TACIT_KERNELS_CPU_PACK_INL_H
#endif

#include <algorithm>

#include "kernels/cpu/multiplier.h"
#include "kernels/cpu/product.h"
#include "kernels/cpu/simd-inl.h"

// Before a VNNI instruction, whose form for 256 bits would otherwise need AVX-512.
#undef TACIT_VEX
#if HWY_TARGET == HWY_AVX2
#define TACIT_VEX "%{vex%} "
#else
#define TACIT_VEX ""
#endif

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {

constexpr bool has_32_registers = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;

constexpr bool are_integers(Words kind) { return kind == Words::int16_pairs || kind == Words::int16_pairs_by_vnni; }

// sum + a b, where both halves of a pair count and every lane of `a` is the same. With integers, `sum` is int32.
// With AVX2 a tile takes all 16 registers. Left to choose the form and the order, GCC moves sums about and spills them.
template <Words Kind>
HWY_INLINE Vec multiply_add(Vec a, Vec b, Vec sum) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if constexpr (Kind == Words::int16_pairs_by_vnni) {
    asm volatile(TACIT_VEX "vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(b.raw), "v"(a.raw));
  } else if constexpr (Kind == Words::int16_pairs) {
    Vec pairs;
    asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum.raw), "=&v"(pairs.raw) : "v"(b.raw), "v"(a.raw));
  } else if constexpr (Kind == Words::bf16_pairs) {
    if (HWY_TARGET == HWY_AVX3) asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(b.raw), "v"(a.raw));
  } else if constexpr (HWY_TARGET == HWY_AVX2) {
    asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(b.raw), "x"(a.raw));
  } else {
    sum = hn::MulAdd(a, b, sum);
  }
  return sum;
#else
  if constexpr (!are_integers(Kind)) return hn::MulAdd(a, b, sum);
#if HWY_TARGET == HWY_SSSE3
  const __m128i pairs = _mm_madd_epi16(_mm_castps_si128(a.raw), _mm_castps_si128(b.raw));
  return Vec{_mm_castsi128_ps(_mm_add_epi32(_mm_castps_si128(sum.raw), pairs))};
#else
  const int16x4_t pair = vget_low_s16(vreinterpretq_s16_f32(a.raw));
  const int32x4_t columns = vreinterpretq_s32_f32(b.raw);
  const int32x4_t half = vmlal_lane_s16(vreinterpretq_s32_f32(sum.raw), vmovn_s32(columns), pair, 0);
  return Vec(vreinterpretq_f32_s32(vmlal_lane_s16(half, vshrn_n_s32(columns, 16), pair, 1)));
#endif
#endif
}

// The same with one word in every lane of `a`, which the instruction reads from memory itself.
template <Words Kind>
HWY_INLINE Vec multiply_add(const Word& a, Vec b, Vec sum) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (Kind == Words::bf16_pairs) {
    asm("vdpbf16ps %2%{1to16%}, %1, %0" : "+v"(sum.raw) : "v"(b.raw), "m"(a));
    return sum;
  }
#endif
  return multiply_add<Kind>(splat(a), b, sum);
}

// Words that hold `first` and `second` as a bf16 pair. Only for CPUs that multiply pairs.
HWY_INLINE Vec pair_up(Vec first, [[maybe_unused]] Vec second) {
#if HWY_TARGET == HWY_AVX3
  __m512i halves;
  asm("vcvtne2ps2bf16 %2, %1, %0" : "=v"(halves) : "v"(second.raw), "v"(first.raw));
  const auto order = hn::Iota(words, 0) * hn::Set(words, 0x10001) + hn::Set(words, 0x100000);  // 0, 16, 1, 17, ...
  return Vec{_mm512_castsi512_ps(_mm512_permutexvar_epi16(order.raw, halves))};
#else
  return first;
#endif
}

// The same from values that are bf16 already, on any CPU.
template <class Count = Whole>
HWY_INLINE Vec pair_up(const Bf16* first, const Bf16* second, Count n = {}) {
  const auto low = hn::ShiftRight<16>(hn::BitCast(words, load(first, n)));
  return hn::BitCast(floats, low | hn::BitCast(words, load(second, n)));
}

HWY_INLINE void transpose(Vec (&square)[lanes]) {
  TACIT_UNROLL for (int64_t round = 1; round < lanes; round *= 2) {
    Vec unzipped[lanes];
    TACIT_UNROLL for (int64_t i = 0; i < lanes / 2; ++i) {
      unzipped[i] = hn::ConcatEven(floats, square[2 * i + 1], square[2 * i]);
      unzipped[lanes / 2 + i] = hn::ConcatOdd(floats, square[2 * i + 1], square[2 * i]);
    }
    TACIT_UNROLL for (int64_t i = 0; i < lanes; ++i) square[i] = unzipped[i];
  }
}

// to[j, i] = from[i, j] for i < rows and j < columns. Rows of `to` are filled up to a whole vector with zeros.
template <class T>
void transpose(const T* from, int64_t from_stride, int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  for (int64_t row = 0; row < rows; row += lanes) {
    for_each_vector(0, columns, [&](int64_t column, auto n) {
      Vec square[lanes];
      TACIT_UNROLL for (int64_t i = 0; i < lanes; ++i) {
        square[i] = row + i < rows ? load(from + (row + i) * from_stride + column, n) : zeros();
      }
      transpose(square);
      TACIT_UNROLL for (int64_t j = 0; j < lanes; ++j) {
        if (j < n) store(square[j], to + (column + j) * to_stride + row);
      }
    });
  }
}

// The offset of word [k, column] in the B of a Product.
struct Panels {
  int64_t depth, width;

  Panels(int64_t depth, int64_t columns) : depth(depth), width(panel_width(columns)) {}
  int64_t operator()(int64_t k, int64_t column) const {
    const int64_t within = column % width;
    return (column - within) * depth + k * width + within;
  }
};

// The B of a Multiplier is panels of this many columns, and then one with the rest.
constexpr int64_t widest_panel = (has_32_registers ? 4 : 2) * lanes;

HWY_INLINE int64_t panel_from(int64_t column, int64_t columns) {
  return widest_panel <= column_grain ? widest_panel : std::min(widest_panel, round_up(columns - column, column_grain));
}

// Runs a block whose panels are `height` words high. With integers, the last row of each is its units.
HWY_INLINE void multiply_block(const Block& block, Words kind, int64_t depth, int64_t height, const float* a_units) {
  const int64_t columns = round_up(block.columns, column_grain);
  for (int64_t column = 0, count = 0, width = 0; column < columns; column += count * width) {
    width = panel_from(column, columns), count = (columns - column) / width;
    const Word* b = block.b + column * height;
    multiply(
        {.rows = block.rows,
         .columns = width,
         .depth = depth,
         .words = kind,
         .a = block.a.data,
         .a_stride = block.a.stride,
         .a_transposed = block.a.transposed,
         .b = b,
         .c = block.c + column,
         .c_stride = block.c_stride,
         .write = block.add ? Product::Write::add : Product::Write::set,
         .a_units = a_units,
         .b_units = b + (height - 1) * width,
         .count = count,
         .b_step = height * width,
         .c_step = width,
         .prefetch = column == 0 ? std::array{block.prefetch[0], block.prefetch[1]} : decltype(Product::prefetch){}});
  }
}

// Prefetches a block's ranges in so many steps, for a product whose own loop has no room for that.
class Lookahead {
 public:
  HWY_INLINE Lookahead(const Block& block, int64_t steps) {
    for (int i = 0; i < 3; ++i) {
      const auto bytes = static_cast<int64_t>(block.prefetch[i].size());
      at_[i] = block.prefetch[i].data();
      pace_[i] = std::min<int64_t>(16 * 64, bytes / steps);
    }
  }

  HWY_INLINE void step() {
    TACIT_UNROLL for (int i = 0; i < 3; ++i) {
      for (int64_t done = 0; done < pace_[i]; done += 64) __builtin_prefetch(at_[i] + done, 0, 2);
      at_[i] += pace_[i];
    }
  }

 private:
  const std::byte* at_[3];
  int64_t pace_[3];  // Bytes a step.
};

}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
