#include "kernels/ops/embeddings.h"

#include <cmath>

#include "kernels/scalars.h"

namespace tacit::reference {

void run(const op::LookUpRows& op) {
  const int64_t width = op.part.width;
  for (int64_t i = 0; i < op.rows * width; ++i) {
    const int64_t row = op.part.row_of(op.labels.as<int32_t>()[i / width]);
    op.y.as<double>()[i] = row < 0 ? 0 : op.table.as<double>()[row * width + i % width];
  }
}

void run(const op::AddToRows& op) {
  if (!is_enabled<double>(op.enabled)) return;
  const int64_t width = op.part.width;
  for (int64_t i = 0; i < op.rows * width; ++i) {
    const int64_t row = op.part.row_of(op.labels.as<int32_t>()[i / width]);
    if (row >= 0) op.table.as<double>()[row * width + i % width] += op.x.as<double>()[i];
  }
}

void run(const op::HardestPairs& op) {
  const double* x = op.x.as<double>();
  const int32_t* labels = op.labels.as<int32_t>();
  for (int64_t pair = 0; pair < 2 * op.anchors; ++pair) {
    const bool positive = pair < op.anchors;
    const int64_t anchor = op.first + pair % op.anchors;
    int64_t hardest = anchor;
    double hardness = -INFINITY;
    for (int64_t row = 0; row < op.rows; ++row) {
      if (row == anchor || (labels[row] == labels[anchor]) != positive) continue;
      double squares = 0;
      for (int64_t k = 0; k < op.width; ++k) squares += std::pow(x[row * op.width + k] - x[anchor * op.width + k], 2);
      if (const double own = positive ? squares : -squares; own > hardness) {
        hardness = own;
        hardest = row;
      }
    }
    op.index.as<int32_t>()[pair] = static_cast<int32_t>(hardest);
    op.found.as<double>()[pair] = hardest != anchor ? 1 : 0;
  }
}

}  // namespace tacit::reference
