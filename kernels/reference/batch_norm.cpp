#include <algorithm>
#include <cmath>

#include "kernels/ops/batch_norm.h"

namespace tacit::reference {
namespace {

// One channel of one segment.
struct Column {
  op::Segments all;
  int64_t segment, channel;

  int64_t element(int64_t row) const { return (segment * all.rows + row) * all.channels + channel; }
  int64_t mask_byte(int64_t row) const { return (segment * all.rows + row) * ceil_div(all.channels, 8) + channel / 8; }
  uint8_t mask_bit() const { return 1U << (channel % 8); }
  // In a [segments, 2, channels] array.
  int64_t summary(int64_t entry, int which) const { return (entry * 2 + which) * all.channels + channel; }

  // The mean, over the segments of this one's group, of `value(entry of the table)`.
  double over_group(const auto& value) const {
    const int64_t begin = (all.first + segment) / all.per_group * all.per_group;
    double sum = 0;
    for (int64_t entry = begin; entry < begin + all.per_group; ++entry) sum += value(entry);
    return sum / static_cast<double>(all.per_group);
  }

  double masked(double gradient, const In& mask, int64_t row) const {
    return !mask || (mask.as<uint8_t>()[mask_byte(row)] & mask_bit()) != 0 ? gradient : 0;
  }
  double inverse_deviation(const In& saved) const { return saved.as<double>()[summary(segment, 1)]; }
  double normalized(const In& x, const In& saved, int64_t row) const {
    return (x.as<double>()[element(row)] - saved.as<double>()[summary(segment, 0)]) * inverse_deviation(saved);
  }
};

void for_each_column(const op::Segments& segments, const auto& visit) {
  for (int64_t segment = 0; segment < segments.count; ++segment) {
    for (int64_t channel = 0; channel < segments.channels; ++channel) visit(Column{segments, segment, channel});
  }
}

double square(double x) { return x * x; }

}  // namespace

void run(const op::BatchNormMoments& op) {
  const double* x = op.x.as<double>();
  const auto rows = static_cast<double>(op.segments.rows);
  for_each_column(op.segments, [&](const Column& at) {
    double mean = 0, variance = 0;
    for (int64_t row = 0; row < at.all.rows; ++row) mean += x[at.element(row)] / rows;
    for (int64_t row = 0; row < at.all.rows; ++row) variance += square(x[at.element(row)] - mean) / rows;
    op.moments.as<double>()[at.summary(at.segment, 0)] = mean;
    op.moments.as<double>()[at.summary(at.segment, 1)] = variance;
  });
}

void run(const op::BatchNorm& op) {
  const double* moments = op.moments.as<double>();
  const auto n = static_cast<double>(op.moment_rows * op.segments.per_group);
  if (op.mask) {
    std::fill_n(op.mask.as<uint8_t>(), op.segments.count * op.segments.rows * ceil_div(op.segments.channels, 8), 0);
  }
  for_each_column(op.segments, [&](const Column& at) {
    const double mean = at.over_group([&](int64_t entry) { return moments[at.summary(entry, 0)]; });
    const double variance = at.over_group(
        [&](int64_t entry) { return moments[at.summary(entry, 1)] + square(moments[at.summary(entry, 0)] - mean); });
    const double inverse_deviation = 1 / std::sqrt(variance + op.epsilon);

    for (int64_t row = 0; row < at.all.rows; ++row) {
      const int64_t i = at.element(row);
      double y = op.gamma.as<double>()[at.channel] * (op.x.as<double>()[i] - mean) * inverse_deviation +
                 op.beta.as<double>()[at.channel];
      if (op.residual) y += op.residual.as<double>()[i];
      op.y.as<double>()[i] = op.relu && y < 0 ? 0 : y;
      if (op.mask && y > 0) op.mask.as<uint8_t>()[at.mask_byte(row)] |= at.mask_bit();
    }
    if (op.saved) {
      op.saved.as<double>()[at.summary(at.segment, 0)] = mean;
      op.saved.as<double>()[at.summary(at.segment, 1)] = inverse_deviation;
    }
    const auto move = [&](double& running, double batch_value) {
      if (at.segment == 0) running *= 1 - op.momentum;
      running += op.momentum * batch_value / static_cast<double>(at.all.count);
    };
    if (op.running_mean) {
      move(op.running_mean.as<double>()[at.channel], mean);
      move(op.running_var.as<double>()[at.channel], variance * n / std::max(n - 1, 1.));
    }
  });
}

void run(const op::BatchNormGradSums& op) {
  for_each_column(op.segments, [&](const Column& at) {
    double sum = 0, weighted_sum = 0;
    for (int64_t row = 0; row < at.all.rows; ++row) {
      const int64_t i = at.element(row);
      const double g = at.masked(op.dy.as<double>()[i] + (op.dy2 ? op.dy2.as<double>()[i] : 0), op.mask, row);
      sum += g;
      weighted_sum += g * at.normalized(op.x, op.saved, row);
      if (op.g) op.g.as<double>()[i] = g;
    }
    op.sums.as<double>()[at.summary(at.segment, 0)] = sum;
    op.sums.as<double>()[at.summary(at.segment, 1)] = weighted_sum;
  });
}

void run(const op::BatchNormGrad& op) {
  const double* sums = op.sums.as<double>();
  std::fill_n(op.dgamma.as<double>(), op.segments.channels, 0.);
  std::fill_n(op.dbeta.as<double>(), op.segments.channels, 0.);
  for_each_column(op.segments, [&](const Column& at) {
    const auto group_mean = [&](int which) {
      if (op.frozen) return 0.;
      return at.over_group([&](int64_t entry) { return sums[at.summary(entry, which)]; }) /
             static_cast<double>(at.all.rows);
    };
    const double mean_g = group_mean(0), mean_g_x = group_mean(1);
    const double scale = op.gamma.as<double>()[at.channel] * at.inverse_deviation(op.saved);
    for (int64_t row = 0; row < at.all.rows; ++row) {
      const double g = at.masked(op.dy.as<double>()[at.element(row)], op.mask, row);
      op.dx.as<double>()[at.element(row)] = scale * (g - mean_g - at.normalized(op.x, op.saved, row) * mean_g_x);
    }
    op.dbeta.as<double>()[at.channel] += sums[at.summary(at.all.first + at.segment, 0)];
    op.dgamma.as<double>()[at.channel] += sums[at.summary(at.all.first + at.segment, 1)];
  });
}

}  // namespace tacit::reference
