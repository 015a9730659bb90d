#include "engine/positions.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/ops.h"

namespace tacit {
namespace {

// Keys's cubic kernel.
double cubic(double x, double a) {
  x = std::abs(x);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

// [to, from]: what each output takes from each input, along one axis.
Array resizing_matrix(int64_t from, int64_t to, Resizing rule) {
  const double step = static_cast<double>(from) / (static_cast<double>(to) + (rule == Resizing::offset ? 0.1 : 0));
  std::vector<double> matrix(to * from);
  for (int64_t i = 0; i < to; ++i) {
    const std::span row(&matrix[i * from], from);
    const double centre = (static_cast<double>(i) + 0.5) * step - 0.5;
    if (rule == Resizing::antialiased) {
      for (int64_t j = 0; j < from; ++j) row[j] = cubic((static_cast<double>(j) - centre) / std::max(step, 1.), -0.5);
      const double total = std::reduce(row.begin(), row.end());
      for (double& weight : row) weight /= total;
    } else {
      const auto first = static_cast<int64_t>(std::floor(centre)) - 1;
      for (int64_t j = first; j < first + 4; ++j) {
        row[std::clamp<int64_t>(j, 0, from - 1)] += cubic(static_cast<double>(j) - centre, -0.75);
      }
    }
  }
  return Array::of({to, from}, matrix);
}

// [rows * columns, D] -> [columns * new rows, D]: resizes the first axis, and swaps the two.
Tensor resized_and_turned(const Tensor& table, Grid grid, int64_t rows, Resizing rule) {
  const int64_t dim = table.size(1);
  const Tensor matrix = table.graph().constant(resizing_matrix(grid.rows, rows, rule));
  const Tensor resized = matmul(matrix, table.reshaped({grid.rows, grid.columns * dim}));
  std::vector<int32_t> turned(grid.columns * rows);
  for (int64_t i = 0; i < std::ssize(turned); ++i) turned[i] = static_cast<int32_t>(i % rows * grid.columns + i / rows);
  return gather_rows(resized.reshaped({rows * grid.columns, dim}), turned);
}

}  // namespace

Tensor resize_positions(const Tensor& table, Grid from, Grid to, Resizing rule) {
  require(table.rank() == 2 && table.dtype() == DType::f32 && table.size(0) == from.count() && to.count() > 0,
          "resize_positions", "an fp32 row for each place of the grid", {table});
  if (from == to) return table;
  return resized_and_turned(resized_and_turned(table, from, to.rows, rule), {from.columns, to.rows}, to.columns, rule);
}

}  // namespace tacit
