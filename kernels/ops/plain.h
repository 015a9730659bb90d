// The plain ops, from which new losses are written.
#pragma once

#include "kernels/op.h"

namespace tacit::op {

struct Fill {
  int64_t count;
  double value;
  Out y;  // float [count]
  auto operands() { return std::tie(y); }
};

struct Cast {
  int64_t count;
  In x;   // any float [count]
  Out y;  // any float [count], rounded to nearest even
  auto operands() { return std::tie(x, y); }
};

struct Unary {
  enum class Kind : uint8_t { affine, exp, log, sqrt, tanh, relu };  // relu keeps a NaN.
  Kind kind;
  int64_t count;
  double scale = 1, shift = 0;  // affine: scale * x + shift
  In x;                         // fp32 [count]
  Out y;
  auto operands() { return std::tie(x, y); }
};

struct Binary {
  enum class Kind : uint8_t { add, subtract, multiply, divide, greater, equal };  // Tests give 1 or 0.
  Kind kind;
  int64_t count;
  In a, b;  // float [count]
  Out y;
  auto operands() { return std::tie(a, b, y); }
  auto in_place() { return std::tie(y, a); }
};

struct Reduce {
  enum class Kind : uint8_t { sum, max };  // max keeps a NaN.
  Kind kind;
  int64_t outer, length, inner;
  In x;   // fp32 [outer, length, inner]
  Out y;  // fp32 [outer, inner]
  auto operands() { return std::tie(x, y); }
};

struct Broadcast {
  int64_t outer, length, inner;
  In x;   // fp32 [outer, inner]
  Out y;  // fp32 [outer, length, inner]
  auto operands() { return std::tie(x, y); }
};

// y = x[:, begin : begin + count]
struct Slice {
  int64_t rows, width, begin, count;
  In x;   // any type [rows, width]
  Out y;  // [rows, count]
  auto operands() { return std::tie(x, y); }
};

struct Concat {
  int64_t rows, a_width, b_width;
  In a, b;  // any type [rows, a_width] and [rows, b_width]
  Out y;    // [rows, a_width + b_width]
  auto operands() { return std::tie(a, b, y); }
};

// y[i] = x[index[i]]
struct GatherRows {
  int64_t rows, width;
  In x;      // any type [any, width]
  In index;  // i32 [rows]
  Out y;     // [rows, width]
  auto operands() { return std::tie(x, index, y); }
};

// y[j] = the sum of the x[i] with index[i] = j, or zeros where there is none.
struct ScatterAddRows {
  int64_t rows, width, y_rows;
  In x;      // fp32 [rows, width]
  In index;  // i32 [rows]
  Out y;     // fp32 [y_rows, width]
  auto operands() { return std::tie(x, index, y); }
};

// y = a b
struct Matmul {
  int64_t m, n, k;
  bool transpose_a, transpose_b;
  In a;                // float [m, k], or [k, m] if transposed
  In b;                // float [k, n], or [n, k] if transposed
  Out y;               // fp32, or as a: [m, n]
  bool exact = false;  // Whether fp32 factors keep all their digits even under --precision tf32.
  auto operands() { return std::tie(a, b, y); }
};

}  // namespace tacit::op

TACIT_KERNELS(Fill)
TACIT_KERNELS(Cast)
TACIT_KERNELS(Unary)
TACIT_KERNELS(Binary)
TACIT_KERNELS(Reduce)
TACIT_KERNELS(Broadcast)
TACIT_KERNELS(Slice)
TACIT_KERNELS(Concat)
TACIT_KERNELS(GatherRows)
TACIT_KERNELS(ScatterAddRows)
// The other back ends choose among libraries for this.
TACIT_REFERENCE_KERNEL(Matmul)
