#include "evaluate/matrix.h"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>

#include <algorithm>

namespace tacit {
namespace {

using Dense = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Row = Eigen::Map<const Eigen::RowVectorXf>;

Eigen::Map<Dense> view(Matrix& matrix) { return {matrix.values.data(), matrix.rows, matrix.columns}; }
Eigen::Map<const Dense> view(const Matrix& matrix) { return {matrix.values.data(), matrix.rows, matrix.columns}; }

}  // namespace

Matrix transposed(const Matrix& matrix) {
  Matrix result(matrix.columns, matrix.rows);
  view(result) = view(matrix).transpose();
  return result;
}

Matrix product(const Matrix& a, const Matrix& b, Transpose transpose) {
  if (transpose.b) return product(a, transposed(b), {.a = transpose.a});
  Matrix result(transpose.a ? a.columns : a.rows, b.columns);
  if (transpose.a) {
    view(result).noalias() = view(a).transpose() * view(b);
  } else {
    view(result).noalias() = view(a) * view(b);
  }
  return result;
}

Matrix rows_at(const Matrix& matrix, std::span<const int64_t> rows) {
  Matrix result(std::ssize(rows), matrix.columns);
  for (int64_t i = 0; i < result.rows; ++i) std::ranges::copy(matrix[rows[i]], result[i].begin());
  return result;
}

Matrix first_rows(const Matrix& matrix, int64_t count) {
  const auto first = matrix.values.begin();
  return {matrix.columns, std::vector(first, first + std::min(count, matrix.rows) * matrix.columns)};
}

std::vector<float> column_means(const Matrix& matrix) {
  Eigen::RowVectorXd sums = Eigen::RowVectorXd::Zero(matrix.columns);
  for (int64_t i = 0; i < matrix.rows; ++i) sums += view(matrix).row(i).cast<double>();
  sums /= static_cast<double>(matrix.rows);
  return {sums.begin(), sums.end()};
}

Matrix shifted(Matrix matrix, std::span<const float> row, float factor) {
  view(matrix).rowwise() += factor * Row(row.data(), matrix.columns);
  return matrix;
}

Matrix mean_of(Matrix a, const Matrix& b, float weight_of_b) {
  view(a) = (1 - weight_of_b) * view(a) + weight_of_b * view(b);
  return a;
}

Matrix unit_rows(Matrix matrix) {
  for (int64_t i = 0; i < matrix.rows; ++i) view(matrix).row(i).normalize();
  return matrix;
}

std::vector<int> largest_columns(const Matrix& matrix) {
  std::vector<int> columns(matrix.rows);
  for (int64_t i = 0; i < matrix.rows; ++i) {
    columns[i] = static_cast<int>(std::ranges::max_element(matrix[i]) - matrix[i].begin());
  }
  return columns;
}

Eigensystem eigensystem_of(const Matrix& matrix) {
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXf> solver(view(matrix));
  const Eigen::VectorXf values = solver.eigenvalues().reverse();
  Eigensystem system{{values.begin(), values.end()}, Matrix(matrix.rows, matrix.rows)};
  view(system.vectors) = solver.eigenvectors().rowwise().reverse().transpose();
  return system;
}

Matrix solve_ridge(const Matrix& gram, float ridge, const Matrix& right) {
  Eigen::MatrixXf system = view(gram);
  system.diagonal().array() += ridge;
  Matrix result(right.rows, right.columns);
  view(result) = system.llt().solve(Eigen::MatrixXf(view(right)));
  return result;
}

}  // namespace tacit
