#include "kernels/ops/dino.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace tacit::reference {
namespace {

// ln softmax((logits - centre) / temperature). The centre is optional.
std::vector<double> log_softmax(const double* logits, const double* centre, int64_t count, double temperature) {
  std::vector<double> row(count);
  for (int64_t k = 0; k < count; ++k) row[k] = (logits[k] - (centre != nullptr ? centre[k] : 0)) / temperature;
  const double peak = std::ranges::max(row);
  double total = 0;
  for (const double logit : row) total += std::exp(logit - peak);
  for (double& logit : row) logit -= peak + std::log(total);
  return row;
}

}  // namespace

void run(const op::DinoLoss& op) {
  const int64_t count = op.prototypes;
  for (int64_t row = 0; row < op::DinoLoss::teacher_views * op.images; ++row) {
    const std::vector<double> log_p = log_softmax(op.teacher.as<double>() + row * count, op.centre.as<double>(), count,
                                                  *op.teacher_temperature.as<double>());
    for (int64_t k = 0; k < count; ++k) op.targets.as<double>()[row * count + k] = std::exp(log_p[k]);
  }
  for (int64_t row = 0; row < op.views * op.images; ++row) {
    const std::vector<double> log_q =
        log_softmax(op.student.as<double>() + row * count, nullptr, count, op.student_temperature);
    double& loss = op.loss.as<double>()[row] = 0;
    double* dstudent = op.dstudent.as<double>() + row * count;
    std::fill_n(dstudent, count, 0);
    for (int64_t view = 0; view < op::DinoLoss::teacher_views; ++view) {
      if (view == row / op.images) continue;
      const double* p = op.targets.as<double>() + (view * op.images + row % op.images) * count;
      for (int64_t k = 0; k < count; ++k) {
        loss -= p[k] * log_q[k];
        dstudent[k] += (std::exp(log_q[k]) - p[k]) / op.student_temperature;
      }
    }
  }
}

}  // namespace tacit::reference
