// Cross-entropy over many classes, with a margin on each row's own class.
//
// Its input is the products of embeddings and class centres, of which a rank may hold only some columns.
// MarginSums reduces each run of columns to three numbers a row, which are few enough to gather from all ranks.
// MarginLoss applies the margin and merges the runs, and MarginGrad turns the products into their gradient.
#pragma once

#include "kernels/op.h"

namespace tacit::op {

// A logit is scale * p, where p is a product. For the row's own class p is first replaced, as follows.
struct Margin {
  enum class Kind : uint8_t {
    none,
    cosine,  // p - size
    // cos(acos p + size), or p - size sin(size) where that angle would pass pi. A sine whose square is below
    // `least_squared_sine` counts as the constant 0, so the slope is finite at p = 1 and p = -1.
    angle,
    // (lambda p + norm psi) / (1 + lambda), for a whole size. With cos t = p / (norm + `norm_epsilon`) and
    // i = floor(size t / pi), psi = (-1)^i cos(size t) - 2 i.
    multiple,
  };
  static constexpr double least_squared_sine = 1e-12, norm_epsilon = 1e-6;
  Kind kind = Kind::none;
  double scale = 1, size = 0;  // The scale is above 0.
};

// The products [rows, width] on this rank. Column j is class `first + j`; those from `classes` on are padding.
struct ClassColumns {
  static constexpr int64_t run = 16384;  // Columns.
  int64_t rows, width, first, classes;

  TACIT_HOST_DEVICE constexpr int64_t runs() const { return (width + run - 1) / run; }
};

// What a run of one row's columns comes to.
template <class Float>
struct RunSums {
  static constexpr double no_peak = -1e30;
  Float peak;  // The largest product with another class than the row's own, or `no_peak`.
  Float sum;   // Of exp(scale (p - peak)) over those classes.
  Float own;   // The product with its own class, or 0 if that lies elsewhere.
};

// Everything about a row that its gradient needs.
template <class Float>
struct RowSlopes {
  Float peak, factor;  // d loss / d p is factor exp(scale (p - peak)) for another class,
  Float own;           // and this for its own.
  Float norm;          // d loss / d norm
};

struct MarginSums {
  ClassColumns columns;
  double scale;
  In products;  // fp32 [rows, width]
  In labels;    // i32 [rows]
  Out sums;     // fp32 [runs, rows, 3]: RunSums
  auto operands() { return std::tie(products, labels, sums); }
};

struct MarginLoss {
  int64_t rows, runs;  // The runs are those of all ranks.
  Margin margin;
  In sums;
  In norms, lambda;  // For a multiple only: fp32 [rows] and [1]
  Out loss;          // fp32 [rows]
  Out correct;       // fp32 [rows]: 1 where no product exceeds that with the row's own class, else 0
  Out own;           // fp32 [rows]: that product
  Out slopes;        // fp32 [rows, 4]: RowSlopes
  auto operands() { return std::tie(sums, norms, lambda, loss, correct, own, slopes); }
};

struct MarginGrad {
  ClassColumns columns;
  double scale;
  In products, labels, slopes;
  In dloss;       // fp32 [rows]
  Out dproducts;  // any float [rows, width]; 0 in the padding
  auto operands() { return std::tie(products, labels, slopes, dloss, dproducts); }
  auto in_place() { return std::tie(dproducts, products); }
};

}  // namespace tacit::op

TACIT_KERNELS(MarginSums)
TACIT_KERNELS(MarginLoss)
TACIT_KERNELS(MarginGrad)
