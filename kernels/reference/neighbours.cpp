#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "kernels/ops/neighbours.h"

namespace tacit::reference {
namespace {

bool same_label(const op::ScoreBlock& block, int64_t row, int64_t column) {
  return block.row_labels.as<int32_t>()[row] == block.column_labels.as<int32_t>()[column];
}

}  // namespace

void run(const op::TopK& op) {
  const op::ScoreBlock& block = op.block;
  const int32_t first = block.range.as<int32_t>()[0], count = block.range.as<int32_t>()[1];
  for (int64_t row = 0; row < block.rows; ++row) {
    double* best = op.best.as<double>() + row * op.k;
    int32_t* index = op.index.as<int32_t>() + row * op.k;
    std::vector<std::pair<double, int32_t>> negated;
    for (int64_t i = 0; first > 0 && i < op.k && index[i] >= 0; ++i) negated.emplace_back(-best[i], index[i]);
    for (int32_t column = 0; column < count; ++column) {
      const double score = block.scores.as<double>()[row * block.columns + column];
      if (std::isnan(score) || (block.row_labels && !same_label(block, row, column))) continue;
      negated.emplace_back(-score, first + column);
    }
    std::ranges::sort(negated);
    negated.resize(op.k, {INFINITY, -1});
    for (int64_t i = 0; i < op.k; ++i) {
      best[i] = -negated[i].first;
      index[i] = negated[i].second;
    }
  }
}

void run(const op::CountRivals& op) {
  const op::ScoreBlock& block = op.block;
  if (block.range.as<int32_t>()[0] == 0) std::fill_n(op.counts.as<int32_t>(), block.rows * op.k, 0);
  for (int64_t row = 0; row < block.rows; ++row) {
    for (int64_t column = 0; column < block.range.as<int32_t>()[1]; ++column) {
      if (same_label(block, row, column)) continue;
      for (int64_t i = row * op.k; i < (row + 1) * op.k && op.index.as<int32_t>()[i] >= 0; ++i) {
        if (!(op.best.as<double>()[i] <= block.scores.as<double>()[row * block.columns + column])) continue;
        ++op.counts.as<int32_t>()[i];
        break;
      }
    }
  }
}

}  // namespace tacit::reference
