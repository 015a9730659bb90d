// An fp32 product that shares its work between a core's multipliers and its adders, by Winograd's fast inner product
// of 1968:
//
//   a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
//
// The last two terms belong to a row of A or a column of B alone, and are summed when it is packed. Two of every four
// terms go through the identity, and two are plain. That is bound by the multipliers and the loads alike, at 4/3 of the
// plain product's peak.
//
// The additions would lose the smaller factor's digits, so each row and column is first divided by its unit, a power
// of two near its root mean square. An error is then small beside |row| |column|.
//
// Packed, A is strips of [depth / group + 1, strip_rows, group], whose last group holds each row's -sum(a0 a1) and its
// unit. B is panels of [depth + 2, panel_width], whose last two rows are sum(b0 b1) and the units.
#include <string_view>

#include "kernels/cpu/multiplier.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/fast_multiplier.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/pack-inl.h"

#if HWY_TARGET == HWY_AVX2
HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::fast {
namespace {

using namespace HWY_NAMESPACE;

constexpr int64_t group = 4;                         // Terms in a turn of the sum.
constexpr int64_t strip_rows = 4, panel_width = 16;  // A tile of that size takes all 16 registers.

constexpr int64_t a_floats(int64_t rows, int64_t depth) {
  return round_up(rows, strip_rows) * (round_up(depth, group) + group);
}
constexpr int64_t b_floats(int64_t depth, int64_t columns) { return (round_up(depth, group) + 2) * columns; }

constexpr int64_t square = strip_rows * group, vectors = 2;  // Of a square, and of a panel's row.
static_assert(square == vectors * lanes && panel_width == vectors * lanes);

struct Unit {
  Vec value, inverse;

  // From the largest and the mean magnitude. Their geometric mean is near the root mean square, and cannot underflow.
  HWY_INLINE Unit(Vec largest, Vec mean) {
    const auto halved = [](Vec v) { return hn::ShiftRight<1>(hn::BitCast(words, hn::Abs(v))); };
    const auto power = (halved(largest) + halved(mean)) & hn::Set(words, 0x7f800000);
    value = hn::Min(hn::Max(hn::BitCast(floats, power), splat(0x1p-126F)), splat(0x1p126F));
    inverse = splat(1) / value;
    value = hn::IfThenZeroElse(largest == zeros(), value);  // So that zeros give exactly zero.
  }
};

// The largest and the summed magnitude in each lane, of every other vector.
struct Magnitudes {
  Vec largest[vectors] = {zeros(), zeros()}, sum[vectors] = {zeros(), zeros()};

  HWY_INLINE Magnitudes(const float* at, const float* end) {
    for (; at + 2 * square <= end; at += 2 * square) {
      TACIT_UNROLL for (int j = 0; j < vectors; ++j) {
        const Vec first = hn::Abs(load(at + j * lanes)), second = hn::Abs(load(at + square + j * lanes));
        add(j, hn::Max(first, second), first + second);
      }
    }
    if (at == end) return;
    TACIT_UNROLL for (int j = 0; j < vectors; ++j) add(j, hn::Abs(load(at + j * lanes)), hn::Abs(load(at + j * lanes)));
  }

  HWY_INLINE void add(int j, Vec most, Vec all) {
    largest[j] = hn::Max(largest[j], most);
    sum[j] = sum[j] + all;
  }
};

HWY_INLINE Vec rescale(float* at, const Unit& unit) {
  const Vec scaled = load(at) * unit.inverse;
  store(scaled, at);
  return scaled;
}

void balance_strip(float* strip, int64_t depth) {
  float* end = strip + round_up(depth, group) * strip_rows;
  const Magnitudes all(strip, end);
  const auto unit_of = [&](int j) {  // Each half of a vector is one row.
    const Vec largest = hn::Max(all.largest[j], hn::Shuffle1032(all.largest[j]));
    const Vec sum = all.sum[j] + hn::Shuffle1032(all.sum[j]);
    return Unit(hn::Max(largest, hn::Shuffle2301(largest)),
                (sum + hn::Shuffle2301(sum)) / splat(static_cast<float>(depth)));
  };
  const Unit units[vectors] = {unit_of(0), unit_of(1)};
  Vec pairs[vectors] = {zeros(), zeros()};
  for (float* a = strip; a < end; a += square) {
    TACIT_UNROLL for (int j = 0; j < vectors; ++j) {
      const Vec scaled = rescale(a + j * lanes, units[j]);
      pairs[j] = hn::NegMulAdd(scaled, hn::DupOdd(scaled), pairs[j]);
    }
  }
  TACIT_UNROLL for (int j = 0; j < vectors; ++j) store(hn::OddEven(units[j].value, pairs[j]), end + j * lanes);
}

void balance_panel(float* panel, int64_t depth) {
  float* end = panel + round_up(depth, group) * panel_width;
  std::fill(panel + depth * panel_width, end, 0.F);
  const Magnitudes all(panel, end);
  TACIT_UNROLL for (int j = 0; j < vectors; ++j) {
    const Unit unit(all.largest[j], all.sum[j] / splat(static_cast<float>(depth)));
    Vec pairs = zeros();
    for (float* b = panel + j * lanes; b < end; b += group * panel_width) {
      Vec scaled[group];
      TACIT_UNROLL for (int k = 0; k < group; ++k) scaled[k] = rescale(b + k * panel_width, unit);
      pairs = hn::MulAdd(scaled[0], scaled[1], pairs);
    }
    store(pairs, end + j * lanes);
    store(unit.value, end + panel_width + j * lanes);
  }
}

// A square at an edge of A, with zeros beyond it.
void copy_ragged(const Factor& a, int64_t row, int64_t rows, int64_t k, int64_t depth, float* to) {
  for (int64_t i = row; i < row + strip_rows; ++i) {
    for (int64_t j = k; j < k + group; ++j) {
      *to++ = i < rows && j < depth ? a.as<float>()[a.transposed ? j * a.stride + i : i * a.stride + j] : 0;
    }
  }
}

// A whole square. It fetches the lines four strides on.
template <bool Transposed>
HWY_INLINE void copy_square(const float* from, int64_t stride, bool fetch, float* to) {
  constexpr hn::Half<Floats> half;
  if (fetch) {
    TACIT_UNROLL for (int i = 4; i < 8; ++i) __builtin_prefetch(from + i * stride);
  }
  const auto lines = [&](int lower, int upper) {
    return hn::Combine(floats, hn::LoadU(half, from + upper * stride), hn::LoadU(half, from + lower * stride));
  };
  if constexpr (Transposed) {
    constexpr int32_t order[] = {0, 1, 4, 5, 2, 3, 6, 7};
    const auto indices = hn::SetTableIndices(floats, order);
    const Vec even = lines(0, 2), odd = lines(1, 3);
    store(hn::TableLookupLanes(hn::InterleaveLower(floats, even, odd), indices), to);
    store(hn::TableLookupLanes(hn::InterleaveUpper(floats, even, odd), indices), to + lanes);
  } else {
    store(lines(0, 1), to);
    store(lines(2, 3), to + lanes);
  }
}

// [depth, columns] -> all its panels at once, so that it is read along its lines.
void copy_to_panels(const float* b, int64_t stride, int64_t depth, int64_t columns, float* panels) {
  const int64_t panel = b_floats(depth, panel_width);
  for (int64_t first = 0; first < depth; first += group) {
    const int64_t last = std::min(depth, first + group);
    float* to = panels;
    for (int64_t column = 0; column < columns; column += panel_width, to += panel) {
      for (int64_t k = first; k < last; ++k) {
        const float* from = b + k * stride + column;
        __builtin_prefetch(from + group * stride, 0, 2);
        TACIT_UNROLL for (int j = 0; j < vectors; ++j) store(load(from + j * lanes), to + k * panel_width + j * lanes);
      }
    }
  }
}

// As with multiply_add, GCC would choose an order that spills.
HWY_INLINE Vec add_in_order(Vec a, Vec b) {
  Vec sum;
  asm volatile("vaddps %2, %1, %0" : "=x"(sum.raw) : "x"(a.raw), "x"(b.raw));
  return sum;
}

using Tile = Vec[strip_rows][vectors];

HWY_INLINE void add_pair(const float* a, const float* b, Tile& sums) {
  const Vec b0[] = {load(b), load(b + lanes)}, b1[] = {load(b + panel_width), load(b + panel_width + lanes)};
  TACIT_UNROLL for (int i = 0; i < strip_rows; ++i) {
    const Vec a0 = splat(a[i * group]), a1 = splat(a[i * group + 1]);
    TACIT_UNROLL for (int j = 0; j < vectors; ++j) {
      const Vec left = add_in_order(a0, b1[j]), right = add_in_order(a1, b0[j]);
      sums[i][j] = multiply_add<Words::fp32>(left, right, sums[i][j]);
    }
  }
}

HWY_INLINE void add_term(const float* a, const float* b, Tile& sums) {
  const Vec columns[] = {load(b), load(b + lanes)};
  TACIT_UNROLL for (int i = 0; i < strip_rows; ++i) {
    const Vec value = splat(a[i * group]);
    TACIT_UNROLL for (int j = 0; j < vectors; ++j) sums[i][j] =
        multiply_add<Words::fp32>(value, columns[j], sums[i][j]);
  }
}

// The first `rows` rows of a strip times a panel, whose last two rows are at `b_end`.
template <bool Add>
HWY_INLINE void multiply_tile(const float* a, const float* b, const float* b_end, int64_t rows, float* c,
                              int64_t c_stride) {
  const float* a_end = a + (b_end - b) / (panel_width / strip_rows);
  Tile sums;
  TACIT_UNROLL for (int i = 0; i < strip_rows; ++i) {
    __builtin_prefetch(c + i * c_stride, 1);
    TACIT_UNROLL for (int j = 0; j < vectors; ++j) { sums[i][j] = splat(a_end[i * group]) - load(b_end + j * lanes); }
  }
  do {
    add_pair(a, b, sums);
    add_term(a + 2, b + 2 * panel_width, sums);
    add_term(a + 3, b + 3 * panel_width, sums);
    pin(a += square);
  } while (pin(b += group * panel_width) < b_end);
  TACIT_UNROLL for (int i = 0; i < strip_rows; ++i) {
    if (i == rows) break;
    TACIT_UNROLL for (int j = 0; j < vectors; ++j) {
      const Vec sum = sums[i][j] * splat(a_end[i * group + 1]), unit = load(b_end + panel_width + j * lanes);
      float* to = c + i * c_stride + j * lanes;
      store(Add ? hn::MulAdd(sum, unit, load(to)) : sum * unit, to);
    }
  }
}

// Each tile fetches its share of the next panel.
template <bool Add>
HWY_NOINLINE void multiply_panel(const Block p, int64_t column, Lookahead& ahead) {
  const int64_t strip = a_floats(strip_rows, p.depth), panel = b_floats(p.depth, panel_width);
  const int64_t share = panel_width * std::min<int64_t>(16, ceil_div(p.depth + 2, ceil_div(p.rows, strip_rows)));
  const float *a = p.a.data, *b = p.b + b_floats(p.depth, column), *next = b + panel;
  const auto tile = [&](int64_t row, int64_t rows) HWY_ATTR TACIT_INLINE {
    multiply_tile<Add>(a, b, b + panel - 2 * panel_width, rows, p.c + row * p.c_stride + column, p.c_stride);
  };
  int64_t row = 0;
  for (; row + strip_rows <= p.rows; row += strip_rows, a += strip) {
    for (const float* end = next + share; next < end; next += panel_width) __builtin_prefetch(next, 0, 2);
    ahead.step();
    tile(row, strip_rows);
  }
  if (row < p.rows) tile(row, p.rows - row);
}

void pack_strips(const Factor& a, int64_t rows, int64_t depth, float* packed) {
  const int64_t strip = a_floats(strip_rows, depth), stride = a.stride;
  const int64_t whole_rows = rows / strip_rows * strip_rows, whole_depth = depth / group * group;
  if (a.transposed) {  // All strips at once, so that A is read along its lines.
    for (int64_t k = 0; k < whole_depth; k += group) {
      const float* from = a.as<float>() + k * stride;
      float* to = packed + k * strip_rows;
      for (int64_t row = 0; row < whole_rows; row += strip_rows, to += strip) {
        copy_square<true>(from + row, stride, row % 16 == 0, to);
      }
    }
  }
  for (int64_t row = 0; row < rows; row += strip_rows, packed += strip) {
    const int64_t whole = row < whole_rows ? whole_depth : 0;
    if (!a.transposed) {
      const float* from = a.as<float>() + row * stride;
      for (int64_t k = 0; k < whole; k += group)
        copy_square<false>(from + k, stride, k % 16 == 0, packed + k * strip_rows);
    }
    for (int64_t k = whole; k < depth; k += group) copy_ragged(a, row, rows, k, depth, packed + k * strip_rows);
    balance_strip(packed, depth);
  }
}

void pack_panels(const Factor& b, int64_t depth, int64_t columns, float* packed) {
  const int64_t panel = b_floats(depth, panel_width), stride = b.stride, whole = columns / panel_width * panel_width;
  const float* data = b.as<float>();
  if (!b.transposed) copy_to_panels(data, stride, depth, whole, packed);
  for (int64_t column = 0; column < columns; column += panel_width, packed += panel) {
    const int64_t count = std::min(panel_width, columns - column);
    if (count < panel_width) std::fill_n(packed, panel, 0.F);
    if (b.transposed) transpose(data + column * stride, stride, count, depth, packed, panel_width);
    for (int64_t k = 0; !b.transposed && count < panel_width && k < depth; ++k) {
      std::copy_n(data + k * stride + column, count, packed + k * panel_width);
    }
    balance_panel(packed, depth);
  }
}

void multiply_panels(const Block& block) {
  Lookahead ahead(block, ceil_div(block.columns, panel_width) * ceil_div(block.rows, strip_rows));
  for (int64_t column = 0; column < block.columns; column += panel_width) {
    (block.add ? multiply_panel<true> : multiply_panel<false>)(block, column, ahead);
  }
}

}  // namespace
}  // namespace tacit::cpu::fast
HWY_AFTER_NAMESPACE();

namespace tacit::cpu::fast {
namespace {

struct FastMultiplier final : Multiplier {
  FastMultiplier() : Multiplier({.most_rows = 192, .most_depth = 256, .group = group}) {}

  int64_t a_words(int64_t rows, int64_t depth) const override { return a_floats(rows, depth); }
  int64_t b_words(int64_t depth, int64_t columns) const override {
    return b_floats(depth, round_up(columns, panel_width));
  }
  PackedRows pack_a(const Factor& a, int64_t rows, int64_t depth, Word* packed) const override {
    pack_strips(a, rows, depth, packed);
    return {packed};
  }
  void pack_b(const Factor& b, int64_t depth, int64_t columns, Word* packed) const override {
    pack_panels(b, depth, columns, packed);
  }
  void multiply(const Block& block) const override { multiply_panels(block); }
};

}  // namespace
}  // namespace tacit::cpu::fast

#endif

#if HWY_ONCE
namespace tacit::cpu {

const Multiplier* fast_multiplier() {
#if HWY_TARGETS & HWY_AVX2
  static const fast::FastMultiplier multiplier;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return &multiplier;
#endif
  return nullptr;
}

// It needs adders that are separate from the multipliers. Zen 3 has them, and is the only CPU it has been timed on.
bool fast_multiplier_pays() {
#if HWY_ARCH_X86
  return instruction_set() == std::string_view("AVX2") && __builtin_cpu_is("amdfam19h");
#else
  return false;
#endif
}

}  // namespace tacit::cpu
#endif
