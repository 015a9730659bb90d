#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/ops/contrastive.h"

namespace tacit::reference {
namespace {

double dot(const double* a, const double* b, int64_t width) { return std::inner_product(a, a + width, b, 0.); }

}  // namespace

void run(const op::L2Normalize& op) {
  for (int64_t row = 0; row < op.rows; ++row) {
    const double* x = op.x.as<double>() + row * op.width;
    const double inverse_norm = 1 / std::max(std::sqrt(dot(x, x, op.width)), op::L2Normalize::floor);
    for (int64_t j = 0; j < op.width; ++j) op.y.as<double>()[row * op.width + j] = x[j] * inverse_norm;
    if (op.inverse_norm) op.inverse_norm.as<double>()[row] = inverse_norm;
  }
}

void run(const op::L2NormalizeGrad& op) {
  for (int64_t row = 0; row < op.rows; ++row) {
    const double *y = op.y.as<double>() + row * op.width, *dy = op.dy.as<double>() + row * op.width;
    const double along = dot(y, dy, op.width);
    for (int64_t j = 0; j < op.width; ++j) {
      op.dx.as<double>()[row * op.width + j] = (dy[j] - y[j] * along) * op.inverse_norm.as<double>()[row];
    }
  }
}

void run(const op::InfoNce& op) {
  std::vector<double> logits(1 + op.keys);
  for (int64_t row = 0; row < op.rows; ++row) {
    const double* q = op.q.as<double>() + row * op.width;
    const auto key = [&](int64_t column) {
      return column == 0 ? op.k.as<double>() + row * op.width : op.queue.as<double>() + (column - 1) * op.width;
    };
    for (int64_t column = 0; column <= op.keys; ++column)
      logits[column] = dot(q, key(column), op.width) / op.temperature;
    const double peak = *std::ranges::max_element(logits);
    double total = 0;
    for (const double logit : logits) total += std::exp(logit - peak);
    op.loss.as<double>()[row] = std::log(total) + peak - logits[0];
    op.correct.as<double>()[row] = logits[0] >= peak ? 1 : 0;

    double* dq = op.dq.as<double>() + row * op.width;
    std::fill_n(dq, op.width, 0.);
    for (int64_t column = 0; column <= op.keys; ++column) {
      const double dlogit = std::exp(logits[column] - peak) / total - (column == 0 ? 1 : 0);
      for (int64_t j = 0; j < op.width; ++j) dq[j] += dlogit * key(column)[j] / op.temperature;
    }
  }
}

}  // namespace tacit::reference
