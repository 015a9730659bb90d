#include "kernels/ops/soft_labels.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace tacit::reference {
namespace {

double floored(double p) { return std::max(p, op::least_probability); }

// ln(m / prior) for one class.
template <class Op>
double log_ratio(const Op& op, int64_t k) {
  const double mean = op.totals.template as<double>()[k] / static_cast<double>(op.all_rows);
  return std::log(floored(mean) / (op.prior ? op.prior.template as<double>()[k] : 1));
}

}  // namespace

void run(const op::SoftAssign& op) {
  const auto [rows, supports, classes, temperature, smoothing, first_own] = op.votes;
  const int32_t *members = op.members.as<int32_t>(), *starts = op.starts.as<int32_t>();
  for (int64_t row = 0; row < rows; ++row) {
    std::vector<double> weights(op.cosines.as<double>() + row * supports,
                                op.cosines.as<double>() + (row + 1) * supports);
    if (first_own >= 0) weights[first_own + row] = -HUGE_VAL;
    const double peak = *std::ranges::max_element(weights);
    for (double& weight : weights) weight = std::exp((weight - peak) / temperature);
    const double total = std::accumulate(weights.begin(), weights.end(), 0.);
    for (int64_t k = 0; k < classes; ++k) {
      double sum = 0;
      for (int32_t i = starts[k]; i < starts[k + 1]; ++i) sum += weights[members[i]];
      op.p.as<double>()[row * classes + k] = smoothing / static_cast<double>(classes) + (1 - smoothing) * sum / total;
    }
    if (!op.saved) continue;
    op.saved.as<double>()[2 * row] = peak;
    op.saved.as<double>()[2 * row + 1] = 1 / total;
  }
}

void run(const op::SoftAssignGrad& op) {
  const auto [rows, supports, classes, temperature, smoothing, first_own] = op.votes;
  for (int64_t row = 0; row < rows; ++row) {
    const double *dp = op.dp.as<double>() + row * classes, *p = op.p.as<double>() + row * classes;
    const double* saved = op.saved.as<double>() + 2 * row;
    double along = 0;
    for (int64_t k = 0; k < classes; ++k) along += dp[k] * (p[k] - smoothing / static_cast<double>(classes));
    for (int64_t j = 0; j < supports; ++j) {
      const double cosine = op.cosines.as<double>()[row * supports + j];
      const double weight = j == op.votes.own(row) ? 0 : saved[1] * std::exp((cosine - saved[0]) / temperature);
      op.dcosines.as<double>()[row * supports + j] =
          weight * ((1 - smoothing) * dp[op.labels.as<int32_t>()[j]] - along) / temperature;
    }
  }
}

void run(const op::Sharpen& op) {
  for (int64_t row = 0; row < op.rows; ++row) {
    const double* p = op.p.as<double>() + row * op.classes;
    double* q = op.q.as<double>() + row * op.classes;
    const double peak = floored(*std::max_element(p, p + op.classes));
    for (int64_t k = 0; k < op.classes; ++k) q[k] = std::pow(floored(p[k]) / peak, 1 / op.temperature);
    const double total = std::accumulate(q, q + op.classes, 0.);
    for (int64_t k = 0; k < op.classes; ++k) q[k] /= total;
  }
}

void run(const op::SharpenGrad& op) {
  for (int64_t start = 0; start < op.rows * op.classes; start += op.classes) {
    const double *q = op.q.as<double>() + start, *dq = op.dq.as<double>() + start, *p = op.p.as<double>() + start;
    const double along = std::inner_product(q, q + op.classes, dq, 0.);
    for (int64_t k = 0; k < op.classes; ++k) {
      op.dp.as<double>()[start + k] = q[k] * (dq[k] - along) / (op.temperature * floored(p[k]));
    }
  }
}

void run(const op::CrossEntropy& op) {
  std::fill_n(op.loss.as<double>(), op.rows, 0.);
  for (int64_t i = 0; i < op.rows * op.classes; ++i) {
    op.loss.as<double>()[i / op.classes] -= op.targets.as<double>()[i] * std::log(floored(op.p.as<double>()[i]));
  }
}

void run(const op::CrossEntropyGrad& op) {
  for (int64_t i = 0; i < op.rows * op.classes; ++i) {
    op.dp.as<double>()[i] =
        -op.dloss.as<double>()[i / op.classes] * op.targets.as<double>()[i] / floored(op.p.as<double>()[i]);
  }
}

void run(const op::MeMax& op) {
  double sum = 0;
  for (int64_t k = 0; k < op.classes; ++k) sum += op.totals.as<double>()[k] * log_ratio(op, k);
  *op.y.as<double>() = sum / static_cast<double>(op.all_rows);
}

void run(const op::MeMaxGrad& op) {
  for (int64_t i = 0; i < op.rows * op.classes; ++i) {
    op.dp.as<double>()[i] = *op.dy.as<double>() * (log_ratio(op, i % op.classes) + 1) / static_cast<double>(op.rows);
  }
}

}  // namespace tacit::reference
