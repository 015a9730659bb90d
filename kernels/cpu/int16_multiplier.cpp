// A Product in 16-bit fixed point, rounded as fixed_point-inl.h describes. Bound by the multipliers. Packing reads a
// factor twice, to measure its lines and then to round them, and fuses the widening of bf16 and any transposition.
//
// Packed, A is rows of words, then their units, and then their starts, which only fast_integers-inl.h needs. B is
// panels of [words + 2, width], whose last rows are the starts and the units.
#include "kernels/cpu/grid.h"
#include "kernels/cpu/multiplier.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/int16_multiplier.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/fast_integers-inl.h"
#include "kernels/cpu/fixed_point-inl.h"
#include "kernels/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

// Packing goes by squares of `lanes` lines and `lanes` words. Word i of a line holds its terms 2 i and 2 i + 1.
using Square = Vec[lanes];
constexpr int64_t square_depth = 2 * lanes, lines_at_once = 512;
constexpr float line_length = 16000;  // So that the sum of two terms fits in 16 bits too.

struct Terms {
  Vec even, odd;
};

HWY_INLINE Terms load_terms(const float* from) {
  const Vec low = load(from), high = load(from + lanes);
  return {hn::ConcatEven(floats, high, low), hn::ConcatOdd(floats, high, low)};
}

HWY_INLINE Terms load_terms(const Bf16* from) {
  const auto pairs = hn::BitCast(words, hn::LoadU(hn::Repartition<Bf16, Floats>(), from));
  return {hn::BitCast(floats, hn::ShiftLeft<16>(pairs)), hn::BitCast(floats, pairs & hn::Set(words, 0xffff0000))};
}

// The same terms, in whatever order is the quickest.
HWY_INLINE Terms load_unordered(const float* from) { return {load(from), load(from + lanes)}; }
HWY_INLINE Terms load_unordered(const Bf16* from) { return load_terms(from); }

// A factor as it lies in memory.
template <class T>
struct Stored {
  const T* data;
  int64_t stride, height, width;

  // Calls visit(start, stride) for a piece, with zeros where it reaches past the edge.
  template <int64_t Height, int64_t Width, class Visit>
  HWY_INLINE void with_piece(int64_t y, int64_t x, const Visit& visit) const {
    const T* start = data + y * stride + x;
    int64_t step = stride;
    T padded[Height * Width];
    if (HWY_UNLIKELY(y + Height > height || x + Width > width)) {
      pad<Height, Width>(y, x, padded);
      start = padded, step = Width;
    }
    visit(start, step);
  }

  template <int64_t Height, int64_t Width>
  HWY_NOINLINE void pad(int64_t y, int64_t x, T* to) const {
    constexpr hn::CappedTag<T, Width> row;
    constexpr int64_t step = hn::MaxLanes(row);
    for (int64_t i = 0; i < Height; ++i, to += Width) {
      const int64_t count = y + i < height ? std::clamp<int64_t>(width - x, 0, Width) : 0;
      const int64_t start = (y + i) * stride + x;
      const bool readable = start + Width <= (height - 1) * stride + width;  // The next rows follow.
      for (int64_t j = 0; j < Width; j += step) {
        const auto kept = hn::FirstN(row, std::max<int64_t>(count - j, 0));
        hn::StoreU(readable ? hn::IfThenElseZero(kept, hn::LoadU(row, data + start + j)) : hn::Zero(row), row, to + j);
      }
      if (!readable && count > 0) std::copy_n(data + start, count, to);
    }
  }
};

// Lines that are rows in memory. A vector of a square holds words of one line.
template <class T, class Output>
void round_along(const Stored<T> in, int64_t lines, const Output out) {
  for (int64_t line = 0; line < lines; line += lanes) {
    Square squares;
    TACIT_UNROLL for (Vec& sum : squares) sum = zeros();
    for (int64_t k = 0; k < in.width; k += square_depth) {
      in.template with_piece<lanes, square_depth>(line, k, [&](const T* from, int64_t stride) HWY_ATTR {
        TACIT_UNROLL for (int64_t i = 0; i < lanes; ++i, pin(from += stride)) {
          const auto [first, second] = load_unordered(from);
          squares[i] = hn::MulAdd(first, first, hn::MulAdd(second, second, squares[i]));
        }
      });
    }
    const Vec unit = unit_for(totals_of(squares), line_length);
    store(unit, out.units(line));
    HWY_ALIGN float per_unit[lanes];
    store(splat(1) / unit, per_unit);
    for (int64_t k = 0; k < in.width; k += square_depth) {
      in.template with_piece<lanes, square_depth>(line, k, [&](const T* from, int64_t stride) HWY_ATTR {
        Square square;
        TACIT_UNROLL for (int64_t i = 0; i < lanes; ++i, pin(from += stride)) {
          const auto [even, odd] = load_terms(from);
          square[i] = integer_pair(even, odd, splat(per_unit[i]));
        }
        out.template write<true>(line, k / 2, square);
      });
    }
  }
}

// Lines that are columns in memory. A vector of a square holds one word of each line.
template <class T, class Output>
void round_across(const Stored<T> in, int64_t lines, const Output out) {
  for (int64_t first = 0; first < lines; first += lines_at_once) {
    const int64_t count = std::min(lines_at_once, lines - first);
    HWY_ALIGN float scales[lines_at_once];  // The sums of squares, and then what makes a value an integer.
    std::fill_n(scales, round_up(count, lanes), 0.F);
    for (int64_t k = 0; k < in.height; k += square_depth) {
      for (int64_t i = 0; i < count; i += lanes) {
        in.template with_piece<square_depth, lanes>(k, first + i, [&](const T* from, int64_t stride) HWY_ATTR {
          Vec sums[] = {load(scales + i), zeros()};
          TACIT_UNROLL for (int64_t j = 0; j < square_depth; ++j, pin(from += stride)) {
            sums[j % 2] = hn::MulAdd(load(from), load(from), sums[j % 2]);
          }
          store(sums[0] + sums[1], scales + i);
        });
      }
    }
    for (int64_t i = 0; i < count; i += lanes) {
      const Vec unit = unit_for(load(scales + i), line_length);
      store(unit, out.units(first + i));
      store(splat(1) / unit, scales + i);
    }
    for (int64_t k = 0; k < in.height; k += square_depth) {
      for (int64_t i = 0; i < count; i += lanes) {
        in.template with_piece<square_depth, lanes>(k, first + i, [&](const T* from, int64_t stride) HWY_ATTR {
          Square square;
          TACIT_UNROLL for (int64_t j = 0; j < lanes; ++j, pin(from += 2 * stride)) {
            square[j] = integer_pair(load(from), load(from + stride), load(scales + i));
          }
          out.template write<false>(first + i, k / 2, square);
        });
      }
    }
  }
}

template <class Output>
void round_lines(const Factor& factor, bool along, int64_t lines, int64_t depth, int64_t padded, const Output& out) {
  with_float_type(factor.dtype, [&]<class T>(T) {
    if (along) return round_along(Stored<T>{factor.as<T>(), factor.stride, lines, depth}, padded, out);
    round_across(Stored<T>{factor.as<T>(), factor.stride, depth, lines}, padded, out);
  });
}

HWY_INLINE void store_square(const Square& square, Word* to, int64_t stride) {
  TACIT_UNROLL for (int64_t i = 0; i < lanes; ++i, pin(to += stride)) store(square[i], to);
}

struct IntoRows {
  Word* data;
  int64_t stride, rows;

  float* units(int64_t line) const { return data + round_up(rows, 16) * stride + line; }

  template <bool Along>
  HWY_INLINE void write(int64_t line, int64_t word, Square& square) const {
    if (!Along) transpose(square);
    store_square(square, data + line * stride + word, stride);
  }
};

struct IntoPanels {
  Word* data;
  int64_t height, columns;

  Word* at(int64_t word, int64_t line) const {
    const int64_t first = line & -widest_panel;
    return data + first * height + word * panel_from(first, columns) + line - first;
  }
  float* units(int64_t line) const { return at(height - 1, line); }

  template <bool Along>
  HWY_INLINE void write(int64_t line, int64_t word, Square& square) const {
    if (Along) transpose(square);
    store_square(square, at(word, line), panel_from(line & -widest_panel, columns));
  }
};

int64_t words_in(int64_t depth) { return round_up(ceil_div(depth, 2), lanes); }
int64_t int16_panel_height(int64_t depth) { return words_in(depth) + 2; }

PackedRows pack_int16_a(const Factor& a, int64_t rows, int64_t depth, Word* packed) {
  const IntoRows out{packed, odd_lines(words_in(depth)), rows};
  round_lines(a, !a.transposed, rows, depth, rows, out);
#if HWY_TARGET == HWY_AVX2
  if (!has_vnni()) fast_integers::start_rows(packed, out.stride, rows, words_in(depth), out.units(round_up(rows, 16)));
#endif
  return {packed, out.stride};
}

void pack_int16_b(const Factor& b, int64_t depth, int64_t columns, Word* packed) {
  const IntoPanels out{packed, int16_panel_height(depth), columns};
  round_lines(b, b.transposed, columns, depth, round_up(columns, column_grain), out);
#if HWY_TARGET == HWY_AVX2
  for (int64_t column = 0; column < columns && !has_vnni(); column += widest_panel) {
    fast_integers::start_panel(out.at(0, column), words_in(depth));
  }
#endif
}

void multiply_int16(const Block& block) {
  const float* units = block.a.data + round_up(block.rows, 16) * block.a.stride;
#if HWY_TARGET == HWY_AVX2
  if (!has_vnni())
    return fast_integers::multiply(block, {units + round_up(block.rows, 16), units}, words_in(block.depth));
#endif
  multiply_block(block, Words::int16_pairs, ceil_div(block.depth, 2), int16_panel_height(block.depth), units);
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {
namespace {

HWY_EXPORT(pack_int16_a);
HWY_EXPORT(pack_int16_b);
HWY_EXPORT(int16_panel_height);
HWY_EXPORT(multiply_int16);

struct Int16Multiplier final : Multiplier {
  Int16Multiplier() : Multiplier({.most_rows = 192, .most_depth = 512, .group = 32}) {}

  int64_t a_words(int64_t rows, int64_t depth) const override {
    return round_up(rows, 16) * (odd_lines(ceil_div(depth, 2)) + 2);
  }
  int64_t b_words(int64_t depth, int64_t columns) const override {
    return HWY_DYNAMIC_DISPATCH(int16_panel_height)(depth) * round_up(columns, column_grain);
  }
  PackedRows pack_a(const Factor& a, int64_t rows, int64_t depth, Word* packed) const override {
    return HWY_DYNAMIC_DISPATCH(pack_int16_a)(a, rows, depth, packed);
  }
  void pack_b(const Factor& b, int64_t depth, int64_t columns, Word* packed) const override {
    HWY_DYNAMIC_DISPATCH(pack_int16_b)(b, depth, columns, packed);
  }
  void multiply(const Block& block) const override { HWY_DYNAMIC_DISPATCH(multiply_int16)(block); }
};

}  // namespace

const Multiplier& int16_multiplier() {
  static const Int16Multiplier multiplier;
  return multiplier;
}

}  // namespace tacit::cpu
#endif
