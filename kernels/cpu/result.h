// Where the sums of a whole product go, and what is done to them on the way.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels/dtype.h"

namespace tacit::cpu {

// y = product + bias, or the GELU of that. In bf16 the product is rounded first, as if it had been stored.
struct Result {
  // Rows that are every few pixels of an image: `down` lines of `across` each. The steps count elements.
  struct Lattice {
    int64_t down, across, line_step, image_step;
  };

  void* y;
  DType dtype;
  int64_t stride;  // From row to row.
  std::optional<Lattice> lattice = {};
  const float* bias = nullptr;
  bool gelu = false;
  void* product = nullptr;  // Optional, and laid out as y.

  // Takes a block of sums, which may lie in y or in `product` already.
  void finish(const float* sums, int64_t sums_stride, int64_t row, int64_t rows, int64_t column, int64_t columns) const;
};

// The moments of each column of a product, over the rows so far.
struct RunningMoments {
  int64_t rows;
  float *means, *squares;  // The latter sum the squared deviations. Both have room for whole groups of 16 columns.

  // Takes in a block of sums, as they are when stored as `dtype`.
  void add(const float* sums, int64_t stride, int64_t more_rows, int64_t columns, DType dtype) const;
};

}  // namespace tacit::cpu
