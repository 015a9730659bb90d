// A product in 8-bit fixed point, for inference. Bound by the multipliers.
//
// A few of a transformer's channels are far larger than the rest, and would leave those only a level or two. So both
// factors' lines are first turned by a Hadamard transform, which keeps their products and spreads each channel over
// eight. Each line then gets a unit of its own, so nothing is calibrated and no image affects another.
//
// A row of A fills the levels from -127 to 127. Without VNNI, four products are added in 16 bits, so a column of B is
// scaled until no four of its terms can overflow there. Every CPU rounds in that way.
//
// Packed, A is rows of words, each followed by its unit. B is panels of [words + 2, width], whose
// last rows are where the sums start, and the units.
#include "kernels/cpu/grid.h"
#include "kernels/cpu/multiplier.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/int8_multiplier.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE::int8 {
namespace {

// Terms 16 apart are turned together, eight at a time, and then fill two words.
constexpr int64_t turned = 8, group = 16 * turned, most_depth = 768, strip_rows = 4;
// x86 multiplies unsigned bytes by signed ones, so there this is added to A.
constexpr int a_offset = HWY_ARCH_X86 ? 128 : 0;

using Eight = Vec[turned];

int64_t words_in(int64_t depth) { return round_up(depth, group) / 4; }

// A line after the transform, which makes it sqrt(8) times as long.
class Line {
 public:
  template <class Peak>
  HWY_INLINE Line(const Bf16* terms, int64_t depth, float levels, const Peak& peak_of)
      : count_(round_up(depth, group) / turned / lanes) {
    Vec peak = zeros(), spoilt = zeros();  // Max drops a NaN, which a sum of zeros keeps.
    Bf16 padded[group];
    for (int64_t i = 0; i < count_; ++i) {
      const int64_t start = i * lanes / 16 * group;
      const Bf16* from = terms + start;
      if (HWY_UNLIKELY(start + group > depth)) {
        std::fill(std::copy(from, terms + depth, padded), padded + group, 0);
        from = padded;
      }
      Eight v;
      TACIT_UNROLL for (int64_t j = 0; j < turned; ++j) v[j] = load(from + j * 16 + i * lanes % 16);
      TACIT_UNROLL for (int64_t span = 1; span < turned; span *= 2) {
        TACIT_UNROLL for (int64_t j = 0; j < turned; ++j) {
          if ((j & span) != 0) continue;
          const Vec first = v[j], second = v[j + span];
          v[j] = first + second, v[j + span] = first - second;
        }
      }
      TACIT_UNROLL for (int64_t j = 0; j < turned; ++j) store(v[j], values_ + (i * turned + j) * lanes);
      peak = hn::Max(peak, peak_of(v));
      spoilt = hn::MulAdd(v[0], zeros(), spoilt);
    }
    unit = std::max(hn::GetLane(hn::MaxOfLanes(floats, peak)) / levels, 1e-30F) + sum_of_lanes(spoilt);
  }

  // Writes the levels as bytes, unsigned with 128 added or else signed. Returns their sum.
  template <bool Unsigned>
  HWY_INLINE float round(uint32_t* to) const {
    const Vec per_unit = splat(1 / unit), rounder = splat(0x1p23F + 128);  // Leaves 128 + level in the low byte.
    const auto flip = hn::Set(words, 0x4b000000U ^ (Unsigned ? 0U : 0x80808080U));
    Vec sum = zeros();
    for (int64_t i = 0; i < count_; ++i) {
      const auto level = [&](int64_t j) HWY_ATTR {
        const Vec biased = hn::MulAdd(load(values_ + (i * turned + j) * lanes), per_unit, rounder);
        sum = sum + (biased - rounder);
        return hn::BitCast(words, biased);
      };
      const auto word = [&](int64_t j) HWY_ATTR {
        const auto low = level(j) ^ hn::ShiftLeft<8>(level(j + 1));
        return low ^ hn::ShiftLeft<16>(level(j + 2)) ^ hn::ShiftLeft<24>(level(j + 3)) ^ flip;
      };
      const auto first = word(0), second = word(4);
      hn::StoreInterleaved2(first, second, words, to + 2 * i * lanes);
    }
    return sum_of_lanes(sum);
  }

  float unit;

 private:
  int64_t count_;
  HWY_ALIGN float values_[most_depth];
};

HWY_INLINE Vec largest_magnitude(const Eight& v) {
  Vec largest = hn::Abs(v[0]);
  TACIT_UNROLL for (int64_t j = 1; j < turned; ++j) largest = hn::Max(largest, hn::Abs(v[j]));
  return largest;
}

// The most that the terms of one sign come to, among four that are added in 16 bits.
HWY_INLINE Vec largest_partial_sum(const Eight& v) {
  const auto of = [&](int j) HWY_ATTR {
    const Vec all = hn::Abs(v[j]) + hn::Abs(v[j + 1]) + hn::Abs(v[j + 4]) + hn::Abs(v[j + 5]);
    return (all + hn::Abs(v[j] + v[j + 1] + v[j + 4] + v[j + 5])) * splat(0.5F);
  };
  return hn::Max(of(0), of(2));
}

PackedRows pack_rows(const Factor& a, int64_t rows, int64_t depth, Word* packed) {
  const int64_t count = words_in(depth), stride = odd_lines(count + 1);
  for (int64_t row = 0; row < rows; ++row) {
    const Line line(a.as<Bf16>() + row * a.stride, depth, 127,
                    [](const Eight& v) HWY_ATTR { return largest_magnitude(v); });
    line.round<a_offset != 0>(reinterpret_cast<uint32_t*>(packed + row * stride));
    packed[row * stride + count] = line.unit;
  }
  std::fill(packed + rows * stride, packed + round_up(rows, strip_rows) * stride, 0.F);
  return {packed, stride};
}

// Rounding adds at most 2 to a sum of four levels, and 255 * 128 fits in 16 bits.
void pack_columns(const Factor& b, int64_t depth, int64_t columns, Word* packed) {
  const int64_t count = words_in(depth);
  std::fill_n(packed, (count + 2) * round_up(columns, column_grain), 0.F);
  for (int64_t column = 0; column < columns; ++column) {
    const Line line(b.as<Bf16>() + column * b.stride, depth, 126,
                    [](const Eight& v) HWY_ATTR { return largest_partial_sum(v); });
    uint32_t levels[most_depth / 4 + 2];
    const float sum = line.round<false>(levels);
    levels[count] = std::isfinite(sum) ? static_cast<int32_t>(sum) * -a_offset : 0;
    levels[count + 1] = std::bit_cast<uint32_t>(line.unit / turned);
    const int64_t first = column & -widest_panel, width = panel_from(first, columns);
    Word* to = packed + first * (count + 2) + column - first;
    for (int64_t i = 0; i < count + 2; ++i) std::memcpy(to + i * width, levels + i, sizeof(Word));
  }
}

// The int32 lanes of `sum`, plus the eight products of two words of A and two of B.
template <bool Vnni>
HWY_INLINE void add_products(Vec a0, Vec a1, Vec b0, Vec b1, Vec& sum) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if constexpr (Vnni) {
    asm(TACIT_VEX "vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a0.raw), "v"(b0.raw));
    asm(TACIT_VEX "vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a1.raw), "v"(b1.raw));
  } else {
    alignas(64) static constexpr auto ones = [] {
      std::array<int16_t, 2 * lanes> all{};
      all.fill(1);
      return all;
    }();
    Vec first, second;
    asm volatile(
        "vpmaddubsw %5, %3, %1\n\tvpmaddubsw %6, %4, %2\n\tvpaddw %2, %1, %1\n\tvpmaddwd %7, %1, %1\n\tvpaddd %1, %0, "
        "%0"
        : "+v"(sum.raw), "=&v"(first.raw), "=&v"(second.raw)
        : "v"(a0.raw), "v"(a1.raw), "v"(b0.raw), "v"(b1.raw), "m"(ones));
  }
#elif HWY_TARGET == HWY_SSSE3
  const auto pairs = [](Vec a, Vec b)
                         HWY_ATTR { return _mm_maddubs_epi16(_mm_castps_si128(a.raw), _mm_castps_si128(b.raw)); };
  const __m128i fours = _mm_madd_epi16(_mm_add_epi16(pairs(a0, b0), pairs(a1, b1)), _mm_set1_epi16(1));
  sum.raw = _mm_castsi128_ps(_mm_add_epi32(_mm_castps_si128(sum.raw), fours));
#else
  const auto bytes = [](Vec v) HWY_ATTR { return vreinterpretq_s8_f32(v.raw); };
  const int16x8_t low = vmlal_s8(vmull_s8(vget_low_s8(bytes(a0)), vget_low_s8(bytes(b0))), vget_low_s8(bytes(a1)),
                                 vget_low_s8(bytes(b1)));
  const int16x8_t high = vmlal_high_s8(vmull_high_s8(bytes(a0), bytes(b0)), bytes(a1), bytes(b1));
  sum.raw = vreinterpretq_f32_s32(vpadalq_s16(vreinterpretq_s32_f32(sum.raw), vpaddq_s16(low, high)));
#endif
}

// A strip of A by a panel of B, with the sums in registers.
template <bool Vnni, int Vectors>
HWY_NOINLINE void multiply_tile(const Block& block, int64_t row, const Word* b, float* c) {
  constexpr int64_t width = Vectors * lanes;
  const int64_t count = words_in(block.depth);
  const Word* a[strip_rows];
  Vec sums[strip_rows][Vectors];
  TACIT_UNROLL for (int i = 0; i < strip_rows; ++i) {
    pin(a[i] = block.a.data + (row + i) * block.a.stride);
    TACIT_UNROLL for (int j = 0; j < Vectors; ++j) sums[i][j] = load(b + count * width + j * lanes);
  }
  for (int64_t turn = 0; turn < count; pin(turn += 4)) {
    TACIT_UNROLL for (int64_t k = 0; k < 4; k += 2, b += 2 * width) {
      Vec columns[2 * Vectors];
      TACIT_UNROLL for (int j = 0; j < 2 * Vectors; ++j) columns[j] = load(b + j * lanes);
      TACIT_UNROLL for (int i = 0; i < strip_rows; ++i) {
        const Vec a0 = splat(a[i][turn + k]), a1 = splat(a[i][turn + k + 1]);
        TACIT_UNROLL for (int j = 0; j < Vectors; ++j) {
          add_products<Vnni>(a0, a1, columns[j], columns[Vectors + j], sums[i][j]);
        }
      }
    }
  }
  const int64_t rows = block.rows - row, stride = block.c_stride;
  const bool add = block.add;
  TACIT_UNROLL for (int i = 0; i < strip_rows; ++i, c += stride) {
    if (i == rows) break;
    TACIT_UNROLL for (int j = 0; j < Vectors; ++j) {
      const Vec levels = hn::ConvertTo(floats, hn::BitCast(integers, sums[i][j]));
      const Vec sum = levels * splat(a[i][count]) * load(b + width + j * lanes);
      store(add ? sum + load(c + j * lanes) : sum, c + j * lanes);
    }
  }
}

template <bool Vnni, int Vectors = widest_panel / lanes>
void multiply_panel(const Block& block, int64_t column, Lookahead& ahead) {
  if constexpr (Vectors * lanes > column_grain) {
    if (panel_from(column, block.columns) < Vectors * lanes) {
      return multiply_panel<Vnni, Vectors - 1>(block, column, ahead);
    }
  }
  const Word* b = block.b + column * (words_in(block.depth) + 2);
  for (int64_t row = 0; row < block.rows; row += strip_rows, ahead.step()) {
    multiply_tile<Vnni, Vectors>(block, row, b, block.c + row * block.c_stride + column);
  }
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE::int8

namespace tacit::cpu::HWY_NAMESPACE {
namespace {

PackedRows pack_int8_a(const Factor& a, int64_t rows, int64_t depth, Word* packed) {
  return int8::pack_rows(a, rows, depth, packed);
}

void pack_int8_b(const Factor& b, int64_t depth, int64_t columns, Word* packed) {
  int8::pack_columns(b, depth, columns, packed);
}

void multiply_int8(const Block& block) {
  const int64_t columns = round_up(block.columns, column_grain);
  Lookahead ahead(block, ceil_div(columns, widest_panel) * ceil_div(block.rows, int8::strip_rows));
  auto* panel = int8::multiply_panel<false>;
  if (has_vnni()) panel = int8::multiply_panel<may_have_vnni>;
  for (int64_t column = 0; column < columns; column += widest_panel) panel(block, column, ahead);
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {
namespace {

HWY_EXPORT(pack_int8_a);
HWY_EXPORT(pack_int8_b);
HWY_EXPORT(multiply_int8);

namespace layout = HWY_NAMESPACE::int8;  // Which is the same for every instruction set.

struct Int8Multiplier final : Multiplier {
  Int8Multiplier() : Multiplier({.most_rows = 192, .most_depth = layout::most_depth, .group = layout::group}) {}

  int64_t a_words(int64_t rows, int64_t depth) const override {
    return round_up(rows, layout::strip_rows) * odd_lines(layout::words_in(depth) + 1);
  }
  int64_t b_words(int64_t depth, int64_t columns) const override {
    return (layout::words_in(depth) + 2) * round_up(columns, column_grain);
  }
  PackedRows pack_a(const Factor& a, int64_t rows, int64_t depth, Word* packed) const override {
    return HWY_DYNAMIC_DISPATCH(pack_int8_a)(a, rows, depth, packed);
  }
  void pack_b(const Factor& b, int64_t depth, int64_t columns, Word* packed) const override {
    HWY_DYNAMIC_DISPATCH(pack_int8_b)(b, depth, columns, packed);
  }
  void multiply(const Block& block) const override { HWY_DYNAMIC_DISPATCH(multiply_int8)(block); }
};

}  // namespace

const Multiplier& int8_multiplier() {
  static const Int8Multiplier multiplier;
  return multiplier;
}

}  // namespace tacit::cpu
#endif
