// The ways in which one thread multiplies a block of two matrices. Each packs the factors into a form of its own, so
// a kernel that is written for a Multiplier runs in fp32, in 16 bits or in 8.
//
// A line is what a sum runs along: a row of A, or a column of B. No line's results depend on another line.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cpu/product.h"
#include "kernels/dtype.h"

namespace tacit::cpu {

// A is [rows, depth] and B is [depth, columns], unless transposed.
struct Factor {
  const void* data;
  DType dtype;
  int64_t stride;
  bool transposed = false;
  bool cached = false;  // Whether it is a small buffer of the caller's, which may be as quick to read where it lies.

  template <class T>
  const T* as() const {
    return static_cast<const T*>(data);
  }
};

// What pack_a gives. It may be the factor itself.
struct PackedRows {
  const Word* data;
  int64_t stride = 0;
  bool transposed = false;
};

// C = A B, or C += A B. C has room for its columns rounded up to `column_grain`, and the rest become zeros.
struct Block {
  int64_t rows, columns, depth;
  PackedRows a;
  const Word* b;
  float* c;
  int64_t c_stride;
  bool add = false;
  std::array<std::span<const std::byte>, 3> prefetch = {};  // Memory that is needed next, the most urgent first.
};

constexpr int64_t column_grain = 16;
// Columns of a packed B from a multiple of this on are a packed B too, which starts b_words(depth, column) further on.
constexpr int64_t column_cut = 64;

class Multiplier {
 public:
  // The block that suits the caches: a panel of B in the first level, and A in the second.
  struct Sizes {
    int64_t most_rows, most_depth;
    int64_t group;  // A depth is padded to a multiple of it.
  };

  explicit constexpr Multiplier(const Sizes& sizes) : sizes(sizes) {}
  Multiplier(const Multiplier&) = delete;
  Multiplier& operator=(const Multiplier&) = delete;
  virtual ~Multiplier() = default;

  // The depth of each block of a long sum, but for a shorter last one.
  int64_t block_depth(int64_t terms) const {
    return round_up(ceil_div(terms, ceil_div(terms, sizes.most_depth)), sizes.group);
  }

  virtual int64_t a_words(int64_t rows, int64_t depth) const = 0;
  virtual int64_t b_words(int64_t depth, int64_t columns) const = 0;
  virtual PackedRows pack_a(const Factor& a, int64_t rows, int64_t depth, Word* packed) const = 0;
  virtual void pack_b(const Factor& b, int64_t depth, int64_t columns, Word* packed) const = 0;
  virtual void multiply(const Block& block) const = 0;

  const Sizes sizes;
};

// Multiply-adds in fp32, of fp32 factors.
const Multiplier& plain_multiplier();
// The same with a quarter of the multiplications done as additions. Null without AVX2.
const Multiplier* fast_multiplier();
bool fast_multiplier_pays();
// 16-bit fixed point, of fp32 or bf16 factors.
const Multiplier& int16_multiplier();
// 8-bit fixed point, of bf16 factors that lie along their lines: B is transposed, and A is not.
const Multiplier& int8_multiplier();

// The quickest for such factors on this CPU.
inline const Multiplier& multiplier_for(DType factors, bool eight_bits = false) {
  if (eight_bits) return int8_multiplier();
  if (factors == DType::bf16) return int16_multiplier();
  return fast_multiplier_pays() ? *fast_multiplier() : plain_multiplier();
}

}  // namespace tacit::cpu
