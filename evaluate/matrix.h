// Small dense algebra on the host, by Eigen.
#pragma once

#include <span>
#include <vector>

#include "engine/ops.h"

namespace tacit {

struct Matrix {
  Matrix() = default;
  // Zeros.
  Matrix(int64_t rows, int64_t columns) : rows(rows), columns(columns), values(rows * columns) {}
  Matrix(int64_t columns, std::vector<float> values)
      : rows(std::ssize(values) / columns), columns(columns), values(std::move(values)) {}

  std::span<float> operator[](int64_t row) { return std::span(values).subspan(row * columns, columns); }
  std::span<const float> operator[](int64_t row) const { return std::span(values).subspan(row * columns, columns); }
  Array array() const { return Array::of({rows, columns}, values); }

  int64_t rows = 0, columns = 0;
  std::vector<float> values;  // By rows.
};

Matrix transposed(const Matrix& matrix);
Matrix product(const Matrix& a, const Matrix& b, Transpose transpose = {});
Matrix rows_at(const Matrix& matrix, std::span<const int64_t> rows);
// At most `count`.
Matrix first_rows(const Matrix& matrix, int64_t count);
std::vector<float> column_means(const Matrix& matrix);
// Adds `factor` times `row` to each row.
Matrix shifted(Matrix matrix, std::span<const float> row, float factor);
Matrix mean_of(Matrix a, const Matrix& b, float weight_of_b = 0.5);
// Each row at length 1. A row of zeros stays.
Matrix unit_rows(Matrix matrix);
// The column of each row's largest entry.
std::vector<int> largest_columns(const Matrix& matrix);

struct Eigensystem {
  std::vector<float> values;  // The largest first.
  Matrix vectors;             // One in each row.
};
// Of a symmetric matrix.
Eigensystem eigensystem_of(const Matrix& matrix);
// X in (gram + ridge * I) X = right. `gram` is symmetric and has no negative eigenvalue.
Matrix solve_ridge(const Matrix& gram, float ridge, const Matrix& right);

}  // namespace tacit
