// What losses on labelled embeddings need: a table with a row for each class, and the hardest pairs of a batch.
#pragma once

#include "kernels/op.h"

namespace tacit::op {

// A rank's part of a table [classes, width]: its row j is that of class `first + j`.
struct TablePart {
  int64_t first, rows, width;

  // The row of this class, or -1 if it lies in another part.
  TACIT_HOST_DEVICE int64_t row_of(int64_t label) const {
    return label >= first && label < first + rows ? label - first : -1;
  }
};

// y[i] = the row of class labels[i], or zeros if it lies in another part.
struct LookUpRows {
  TablePart part;
  int64_t rows;
  In table;   // fp32 [part.rows, width]
  In labels;  // i32 [rows]
  Out y;      // fp32 [rows, width]
  auto operands() { return std::tie(table, labels, y); }
};

// Adds x[i] to the row of class labels[i], if it lies in this part. Touches no other row, and nothing at all when
// its optional `enabled` holds 0.
struct AddToRows {
  TablePart part;
  int64_t rows;
  In x;  // fp32 [rows, width]
  In labels;
  In enabled;
  InOut table;
  auto operands() { return std::tie(x, labels, enabled, table); }
};

// For each of the `anchors` rows from `first` on: the farthest other row with its label, and the nearest row with
// another label, by Euclidean distance. The first of equals wins, and a distance that is NaN never does.
struct HardestPairs {
  int64_t rows, width, first, anchors;
  In x;       // fp32 [rows, width]
  In labels;  // i32 [rows]
  Out index;  // i32 [2, anchors]: the positives, then the negatives; the anchor itself where there is none
  Out found;  // fp32 [2, anchors]: 1, or 0 where there is none
  auto operands() { return std::tie(x, labels, index, found); }
};

}  // namespace tacit::op

TACIT_KERNELS(LookUpRows)
TACIT_KERNELS(AddToRows)
TACIT_KERNELS(HardestPairs)
