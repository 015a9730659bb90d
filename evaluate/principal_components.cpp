#include "evaluate/principal_components.h"

#include <Eigen/Eigenvalues>

#include <algorithm>

namespace tacit {

std::vector<double> eigenvalues_of(std::span<const double> matrix, int64_t size) {
  const Eigen::MatrixXd copy = Eigen::MatrixXd::Map(matrix.data(), size, size);
  const Eigen::VectorXd values =
      Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd>(copy, Eigen::EigenvaluesOnly).eigenvalues().reverse();
  return {values.begin(), values.end()};
}

PrincipalComponents principal_components(std::span<const double> rows, int64_t width, int64_t count) {
  const int64_t samples = std::ssize(rows) / width;
  Eigen::MatrixXd points = Eigen::MatrixXd::Map(rows.data(), width, samples);  // A column for each.
  const Eigen::VectorXd mean = points.rowwise().mean();
  points.colwise() -= mean;
  const Eigen::MatrixXd covariance = points * points.transpose() / static_cast<double>(samples);
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(covariance);

  PrincipalComponents result{.mean = {mean.begin(), mean.end()}};
  for (int64_t i = width - 1; i >= std::max<int64_t>(width - count, 0); --i) {
    Eigen::VectorXd axis = solver.eigenvectors().col(i);
    if (-axis.minCoeff() > axis.maxCoeff()) axis = -axis;
    result.axes.emplace_back(axis.begin(), axis.end());
    result.variances.push_back(solver.eigenvalues()[i]);
  }
  return result;
}

}  // namespace tacit
