#include "kernels/ops/optimizer.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/scalars.h"

namespace tacit::reference {
namespace {

using Rule = op::Rule<double>;

int64_t tensor_start(const op::Chunks& chunks, int64_t tensor) {
  return chunks.start(chunks.firsts.as<int32_t>()[tensor]);
}

double norm(const In& flat, const op::Chunks& chunks, int64_t tensor) {
  const double* begin = flat.as<double>() + tensor_start(chunks, tensor);
  return std::sqrt(std::inner_product(begin, flat.as<double>() + tensor_start(chunks, tensor + 1), begin, 0.));
}

// Updates the buffers of element i, and returns the change in its weight.
double step(const op::Optimize& op, int64_t i, double gradient, double decayed, double rate) {
  using enum op::Optimize::Kind;
  const double g = op.kind == adamw ? gradient : gradient + decayed;
  double& v = op.v.as<double>()[i];
  if (op.kind == sgd) {
    v = op.momentum * v + g;
    return -rate * (op.nesterov ? g + op.momentum * v : v);
  }
  if (op.kind == sgd_rate_inside) {
    v = op.momentum * v - rate * g;
    return op.nesterov ? op.momentum * v - rate * g : v;
  }
  double& u = op.u.as<double>()[i];
  const double n = *op.steps.as<double>() + 1;
  v = op.momentum * v + (1 - op.momentum) * g;
  u = op.second_momentum * u + (1 - op.second_momentum) * g * g;
  const double a = 1 - std::pow(op.momentum, n), b = std::sqrt(1 - std::pow(op.second_momentum, n));
  if (op.kind == adam) return -rate * b / a * v / (std::sqrt(u) + op.epsilon);
  return -rate * (decayed + v / a / (std::sqrt(u) / b + op.epsilon));
}

}  // namespace

void run(const op::TrustRatios& op) {
  op::TrustRatios::Summary<double> summary{};
  std::vector<double> ratios;
  for (int64_t tensor = 0; tensor < op.chunks.tensors; ++tensor) {
    Rule& rule = op.scaled_rules.as<Rule>()[tensor] = op.rules.as<Rule>()[tensor];
    const double w = norm(op.w, op.chunks, tensor), trust = op.trust.as<double>()[tensor];
    const double whole = norm(op.gradient, op.chunks, tensor) * number_or_one<double>(op.gradient_scale);
    summary.gradient_norm = std::hypot(summary.gradient_norm, whole);
    rule.gain *= op.clipping(whole);
    const double g = whole * op.clipping(whole);
    if (trust == 0) continue;
    if (w > 0 && g > 0) {
      const double decay = rule.decay * number_or_one<double>(op.decay_scale);
      const double ratio = ratios.emplace_back(trust * w / (g + decay * w + op::TrustRatios::epsilon));
      rule.gain *= ratio;
      rule.decay *= ratio;
    } else {
      rule.decay = 0;
    }
  }
  if (!ratios.empty()) {
    summary.mean = std::accumulate(ratios.begin(), ratios.end(), 0.) / static_cast<double>(ratios.size());
    summary.least = std::ranges::min(ratios);
    summary.largest = std::ranges::max(ratios);
  }
  *op.summary.as<decltype(summary)>() = summary;
}

void run(const op::Optimize& op) {
  double *w = op.w.as<double>(), *ema = op.ema.as<double>();
  for (int64_t chunk = 0; chunk < op.chunks.count; ++chunk) {
    const double *begin = w + op.chunks.start(chunk), *end = w + op.chunks.start(chunk + 1);
    op.squares.as<double>()[chunk] = std::inner_product(begin, end, begin, 0.);
  }
  if (!is_enabled<double>(op.enabled)) return;
  for (int64_t tensor = 0; tensor < op.chunks.tensors; ++tensor) {
    const Rule rule = op.rules.as<Rule>()[tensor];
    const double gain = rule.gain * number_or_one<double>(op.gradient_scale);
    const double decay = rule.decay * number_or_one<double>(op.decay_scale);
    for (int64_t i = tensor_start(op.chunks, tensor); i < tensor_start(op.chunks, tensor + 1); ++i) {
      w[i] += step(op, i, gain * op.gradient.as<double>()[i], decay * w[i], rule.rate * *op.rate.as<double>());
      if (op.ema) ema[i] += *op.ema_rate.as<double>() * (w[i] - ema[i]);
      if (op.w_copy) op.w_copy.as<double>()[i] = w[i];
      if (op.ema_copy) op.ema_copy.as<double>()[i] = ema[i];
    }
  }
}

}  // namespace tacit::reference
