// One row of op::MarginLoss in single precision, for a thread of the CPU or of the GPU.
#pragma once

#include <cmath>
#include <numbers>

#include "kernels/ops/margin.h"

namespace tacit {

// op::Margin with what follows from it, worked out on the host.
class MarginRow {
 public:
  explicit MarginRow(const op::Margin& margin)
      : kind_(margin.kind),
        scale_(static_cast<float>(margin.scale)),
        size_(static_cast<float>(margin.size)),
        cosine_(static_cast<float>(std::cos(margin.size))),
        sine_(static_cast<float>(std::sin(margin.size))) {}

  // Fuses the margin, the merging of the runs, the cross-entropy and its slopes. The row's own class stays out of
  // the sum until the end, so that a small loss keeps its digits.
  TACIT_HOST_DEVICE void operator()(const op::MarginLoss& op, int64_t row) const {
    const auto* sums = op.sums.as<op::RunSums<float>>() + row;
    float peak = op::RunSums<float>::no_peak, own = 0, others = 0;
    for (int64_t run = 0; run < op.runs; ++run) {
      peak = fmaxf(peak, sums[run * op.rows].peak);
      own += sums[run * op.rows].own;
    }
    for (int64_t run = 0; run < op.runs; ++run) {
      others += sums[run * op.rows].sum * expf(scale_ * (sums[run * op.rows].peak - peak));
    }

    const Replaced target = replaced(op, row, own);
    const float lead = scale_ * (target.value - peak);
    const float peak_weight = lead > 0 ? expf(-lead) : 1, own_weight = lead > 0 ? 1 : expf(lead);
    others *= peak_weight;
    const float total = others + own_weight, by_target = -scale_ * others / total;
    op.loss.as<float>()[row] = lead > 0 ? log1pf(others) : logf(total) - lead;
    op.correct.as<float>()[row] = own >= peak ? 1.F : 0.F;
    op.own.as<float>()[row] = own;
    op.slopes.as<op::RowSlopes<float>>()[row] = {peak, scale_ * peak_weight / total, by_target * target.by_product,
                                                 by_target * target.by_norm};
  }

 private:
  struct Replaced {
    float value, by_product = 1, by_norm = 0;
  };

  TACIT_HOST_DEVICE Replaced replaced(const op::MarginLoss& op, int64_t row, float product) const {
    switch (kind_) {
      case op::Margin::Kind::none: break;
      case op::Margin::Kind::cosine: return {product - size_};
      case op::Margin::Kind::angle: return added_angle(product);
      case op::Margin::Kind::multiple: return multiplied(product, op.norms.as<float>()[row], *op.lambda.as<float>());
    }
    return {product};
  }

  TACIT_HOST_DEVICE Replaced added_angle(float cosine) const {
    if (cosine < -cosine_) return {cosine - size_ * sine_};
    const float squared_sine = (1 - cosine) * (1 + cosine);
    if (squared_sine < static_cast<float>(op::Margin::least_squared_sine)) return {cosine * cosine_, cosine_};
    const float sine = sqrtf(squared_sine);
    return {cosine * cosine_ - sine * sine_, cosine_ + cosine * sine_ / sine};
  }

  // cos(m t) is Chebyshev's polynomial T_m of cos t, whose slope m U_(m-1) is finite everywhere.
  TACIT_HOST_DEVICE Replaced multiplied(float product, float norm, float lambda) const {
    const float inverse = 1 / (norm + static_cast<float>(op::Margin::norm_epsilon)), cosine = product * inverse;
    const auto times = static_cast<int>(size_);
    float t = cosine, u = 1;
    for (int m = 1; m < times; ++m) {
      const float next_t = cosine * t - (1 - cosine) * (1 + cosine) * u;
      u = cosine * u + t;
      t = next_t;
    }
    const float angle = acosf(fminf(fmaxf(cosine, -1), 1));
    const float turns = fminf(floorf(size_ * angle * std::numbers::inv_pi_v<float>), size_ - 1);
    const float sign = static_cast<int>(turns) % 2 == 0 ? 1.F : -1.F;
    const float psi = sign * t - 2 * turns, slope = sign * size_ * u * norm * inverse, share = 1 / (1 + lambda);
    return {(lambda * product + norm * psi) * share, (lambda + slope) * share, (psi - slope * cosine) * share};
  }

  op::Margin::Kind kind_;
  float scale_, size_, cosine_, sine_;
};

}  // namespace tacit
