// An fp32 matrix product that shares its work between a core's multipliers and its adders, by Winograd's fast inner
// product of 1968:
//
//   a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
//
// The last two terms belong to a row of A or a column of B alone, and are summed when it is packed. So two terms cost
// one multiply-add and two additions.
//
// The additions would lose the smaller factor's digits, so each row and column is first divided by its unit, a power
// of two near its root mean square. An error is then small beside |row| |column|, and no row affects another.
//
// One thread, and only with AVX2.
#pragma once

#include <cstdint>

#include "kernels/dtype.h"

namespace tacit::cpu::fast {

// It needs adders that are separate from the multipliers. Zen 3 has them, and is the only CPU it has been timed on.
bool pays();

constexpr int64_t group = 4;                          // Terms in a turn of the sum. A depth is padded to whole groups.
constexpr int64_t strip_rows = 4, panel_width = 16;   // A tile of that size takes all 16 registers.
constexpr int64_t most_depth = 256, most_rows = 192;  // A panel of B stays in L1, and a block of A in L2.

// The depth of each block of a long sum, but for a shorter last one.
constexpr int64_t block_depth(int64_t terms) { return round_up(ceil_div(terms, ceil_div(terms, most_depth)), group); }

// The sizes of the packed factors.
constexpr int64_t a_floats(int64_t rows, int64_t depth) {
  return round_up(rows, strip_rows) * (round_up(depth, group) + group);
}
constexpr int64_t b_floats(int64_t depth, int64_t columns) { return (round_up(depth, group) + 2) * columns; }

struct Factor {
  const float* data;
  int64_t stride;
  bool transposed = false;
};

// A is [rows, depth] and B is [depth, columns], unless transposed. `columns` is a multiple of panel_width.
void pack_a(const Factor& a, int64_t rows, int64_t depth, float* packed);
void pack_b(const Factor& b, int64_t depth, int64_t columns, float* packed);

// C = A B, or C += A B.
struct Product {
  int64_t rows, columns, depth;
  const float *a, *b;  // Packed.
  float* c;
  int64_t c_stride;
  bool add = false;
};

void multiply(const Product& product);

}  // namespace tacit::cpu::fast
