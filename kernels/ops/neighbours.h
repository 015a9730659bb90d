// Searching a bank, one block of its similarities to the queries at a time.
#pragma once

#include <cmath>

#include "kernels/op.h"

namespace tacit::op {

// An entry of a list of the best scores. As constructed, it is an empty place.
struct Scored {
  float score = -INFINITY;
  int32_t index = -1;

  // A total order: of equal scores the lower index comes first, and an empty place last. A NaN beats nothing.
  TACIT_HOST_DEVICE bool beats(const Scored& other) const {
    return score > other.score ||
           (score == other.score && static_cast<uint32_t>(index) < static_cast<uint32_t>(other.index));
  }
};

// Some of the columns of a matrix of scores. A sweep takes its blocks in order, and the one at 0 starts it afresh.
struct ScoreBlock {
  int64_t rows, columns;
  In scores;         // fp32 [rows, columns]
  In range;          // i32 [2]: the first column's index in the whole matrix, and how many of the columns count
  In row_labels;     // optional, i32 [rows]
  In column_labels;  // with them, i32 [columns]
  auto operands() { return std::tie(scores, range, row_labels, column_labels); }
};

// Keeps each row's k best scores of the sweep, best first. With labels, only columns of the row's own label count.
struct TopK {
  ScoreBlock block;
  int64_t k;
  InOut best;   // fp32 [rows, k]
  InOut index;  // i32 [rows, k]
  auto operands() { return std::tuple_cat(block.operands(), std::tie(best, index)); }
};

// Each column of another label than the row's adds 1 to the count of the first entry of the row's list whose score is
// no higher than its own, if there is one. The counts of a sweep add up.
struct CountRivals {
  ScoreBlock block;
  int64_t k;
  In best, index;  // As TopK left them.
  InOut counts;    // i32 [rows, k]
  auto operands() { return std::tuple_cat(block.operands(), std::tie(best, index, counts)); }
};

}  // namespace tacit::op

TACIT_KERNELS(TopK)
TACIT_KERNELS(CountRivals)
TACIT_CPU_SCRATCH(TopK)
