#include "kernels/ops/margin.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace tacit::reference {
namespace {

using RunSums = op::RunSums<double>;
using RowSlopes = op::RowSlopes<double>;

struct Replaced {
  double value, by_product = 1, by_norm = 0;
};

Replaced added_angle(double cosine, double margin) {
  if (cosine < std::cos(std::numbers::pi - margin)) return {cosine - margin * std::sin(margin)};
  if (1 - cosine * cosine < op::Margin::least_squared_sine) return {cosine * std::cos(margin), std::cos(margin)};
  const double angle = std::acos(cosine);
  return {std::cos(angle + margin), std::sin(angle + margin) / std::sin(angle)};
}

Replaced multiplied_angle(double product, double norm, double lambda, double times) {
  const double padded_norm = norm + op::Margin::norm_epsilon, cosine = product / padded_norm;
  const double angle = std::clamp(std::acos(std::clamp(cosine, -1., 1.)), 1e-7, std::numbers::pi - 1e-7);
  const double turns = std::floor(times * angle / std::numbers::pi), sign = std::pow(-1, turns);
  const double psi = sign * std::cos(times * angle) - 2 * turns;
  const double by_cosine = norm * sign * times * std::sin(times * angle) / std::sin(angle);
  return {(lambda * product + norm * psi) / (1 + lambda), (lambda + by_cosine / padded_norm) / (1 + lambda),
          (psi - by_cosine * cosine / padded_norm) / (1 + lambda)};
}

Replaced replaced(const op::MarginLoss& op, int64_t row, double product) {
  switch (op.margin.kind) {
    case op::Margin::Kind::none: break;
    case op::Margin::Kind::cosine: return {product - op.margin.size};
    case op::Margin::Kind::angle: return added_angle(product, op.margin.size);
    case op::Margin::Kind::multiple:
      return multiplied_angle(product, op.norms.as<double>()[row], *op.lambda.as<double>(), op.margin.size);
  }
  return {product};
}

}  // namespace

void run(const op::MarginSums& op) {
  const auto [rows, width, first, classes] = op.columns;
  for (int64_t run = 0; run < op.columns.runs(); ++run) {
    const int64_t begin = run * op::ClassColumns::run, end = std::min(classes, begin + op::ClassColumns::run);
    for (int64_t row = 0; row < rows; ++row) {
      const double* products = op.products.as<double>() + row * width;
      const int64_t own = op.labels.as<int32_t>()[row] - first;
      RunSums sums{RunSums::no_peak, 0, own >= begin && own < end ? products[own] : 0};
      for (int64_t j = begin; j < end; ++j) sums.peak = j == own ? sums.peak : std::max(sums.peak, products[j]);
      for (int64_t j = begin; j < end; ++j) sums.sum += j == own ? 0 : std::exp(op.scale * (products[j] - sums.peak));
      op.sums.as<RunSums>()[run * rows + row] = sums;
    }
  }
}

void run(const op::MarginLoss& op) {
  const double scale = op.margin.scale;
  for (int64_t row = 0; row < op.rows; ++row) {
    const auto sums = [&](int64_t run) { return op.sums.as<RunSums>()[run * op.rows + row]; };
    double peak = RunSums::no_peak, own = 0, others = 0;
    for (int64_t run = 0; run < op.runs; ++run) {
      peak = std::max(peak, sums(run).peak);
      own += sums(run).own;
    }
    const Replaced target = replaced(op, row, own);
    const double top = std::max(peak, target.value);
    for (int64_t run = 0; run < op.runs; ++run) others += sums(run).sum * std::exp(scale * (sums(run).peak - top));
    const double total = others + std::exp(scale * (target.value - top)), by_target = -scale * others / total;
    op.loss.as<double>()[row] = std::log(total) + scale * (top - target.value);
    op.correct.as<double>()[row] = own >= peak ? 1 : 0;
    op.own.as<double>()[row] = own;
    op.slopes.as<RowSlopes>()[row] = {peak, scale * std::exp(scale * (peak - top)) / total,
                                      by_target * target.by_product, by_target * target.by_norm};
  }
}

void run(const op::MarginGrad& op) {
  const auto [rows, width, first, classes] = op.columns;
  for (int64_t row = 0; row < rows; ++row) {
    const RowSlopes slopes = op.slopes.as<RowSlopes>()[row];
    for (int64_t j = 0; j < width; ++j) {
      const double product = op.products.as<double>()[row * width + j];
      const bool own = first + j == op.labels.as<int32_t>()[row];
      const double slope = own ? slopes.own : slopes.factor * std::exp(op.scale * (product - slopes.peak));
      op.dproducts.as<double>()[row * width + j] = j < classes ? op.dloss.as<double>()[row] * slope : 0;
    }
  }
}

}  // namespace tacit::reference
