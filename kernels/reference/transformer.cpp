#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

#include "kernels/ops/add_norm.h"
#include "kernels/ops/attention.h"
#include "kernels/ops/gelu.h"

namespace tacit::reference {
namespace {

double element_or(const In& optional, int64_t i, double absent) { return optional ? optional.as<double>()[i] : absent; }

void clear_doubles(const Out& optional, int64_t count) {
  if (optional) std::fill_n(optional.as<double>(), count, 0.);
}

void accumulate_in(const Out& optional, int64_t i, double term) {
  if (optional) optional.as<double>()[i] += term;
}

// Standardises the row, and returns the deviation that it had.
double standardize_row(std::vector<double>& row, double epsilon) {
  const auto count = static_cast<double>(row.size());
  const double mean = std::reduce(row.begin(), row.end()) / count;
  for (double& value : row) value -= mean;
  const double deviation = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.) / count + epsilon);
  for (double& value : row) value /= deviation;
  return deviation;
}

double normal_distribution(double z) { return std::erfc(-z / std::numbers::sqrt2) / 2; }
double sigmoid(double z) { return 1 / (1 + std::exp(-z)); }

// Calls visit(query, its row of y and of log_sums, the offset in qkv of its head's first q) for every query.
template <class Visit>
void for_each_query(const op::AttentionShape& s, const Visit& visit) {
  for (int64_t image = 0; image < s.images; ++image) {
    for (int64_t head = 0; head < s.heads; ++head) {
      for (int64_t i = 0; i < s.queries; ++i) {
        visit(i, (image * s.queries + i) * s.heads + head, (image * s.heads + head) * s.queries + i,
              (image * s.tokens * 3 * s.heads + head) * s.head_width);
      }
    }
  }
}

std::vector<double> attention_scores(const op::AttentionShape& s, const double* q, const double* keys) {
  std::vector<double> scores(s.tokens);
  for (int64_t j = 0; j < s.tokens; ++j) {
    scores[j] = std::inner_product(q, q + s.head_width, keys + j * 3 * s.heads * s.head_width, 0.) /
                std::sqrt(static_cast<double>(s.head_width));
  }
  return scores;
}

}  // namespace

void run(const op::AddNorm& op) {
  const op::Branch& branch = op.branch;
  for (int64_t r = 0, start = 0; r < op.rows; ++r, start += op.channels) {
    std::vector<double> row(op.x.as<double>() + start, op.x.as<double>() + start + op.channels);
    for (int64_t c = 0; branch.values && c < op.channels; ++c) {
      row[c] += element_or(branch.keep, r / branch.tokens, 1) * element_or(branch.scale, c, 1) *
                (branch.values.as<double>()[start + c] + element_or(branch.bias, c, 0));
    }
    if (op.sum) std::ranges::copy(row, op.sum.as<double>() + start);
    if (!op.y) continue;
    standardize_row(row, op.epsilon);
    for (int64_t c = 0; c < op.channels; ++c) {
      op.y.as<double>()[start + c] = op.gamma.as<double>()[c] * row[c] + op.beta.as<double>()[c];
    }
  }
}

void run(const op::AddNormGrad& op) {
  const op::Branch& branch = op.branch;
  const int64_t channels = op.channels;
  for (const Out& sums : {op.dgamma, op.dbeta, op.dbias, op.dscale}) clear_doubles(sums, channels);
  for (int64_t r = 0, start = 0; r < op.rows; ++r, start += channels) {
    std::vector<double> g(channels);
    if (op.dy) {
      std::vector<double> u(op.sum.as<double>() + start, op.sum.as<double>() + start + channels);
      const double deviation = standardize_row(u, op.epsilon), *dy = op.dy.as<double>() + start;
      for (int64_t c = 0; c < channels; ++c) {
        g[c] = op.gamma.as<double>()[c] * dy[c];
        accumulate_in(op.dgamma, c, dy[c] * u[c]);
        accumulate_in(op.dbeta, c, dy[c]);
      }
      const double total = std::reduce(g.begin(), g.end()),
                   along = std::inner_product(g.begin(), g.end(), u.begin(), 0.);
      for (int64_t c = 0; c < channels; ++c)
        g[c] = (g[c] - (total + u[c] * along) / static_cast<double>(channels)) / deviation;
    }
    for (int64_t c = 0; c < channels; ++c) {
      g[c] += element_or(op.dsum, start + c, 0);
      const double kept = element_or(branch.keep, r / branch.tokens, 1) * g[c],
                   scaled = kept * element_or(branch.scale, c, 1);
      accumulate_in(op.dscale, c, kept * (element_or(branch.values, start + c, 0) + element_or(branch.bias, c, 0)));
      accumulate_in(op.dbias, c, scaled);
      if (op.dx) op.dx.as<double>()[start + c] = g[c];
      if (op.dbranch) op.dbranch.as<double>()[start + c] = scaled;
    }
  }
}

void run(const op::Gelu& op) {
  for (int64_t i = 0; i < op.rows * op.channels; ++i) {
    const double z = op.x.as<double>()[i] + element_or(op.bias, i % op.channels, 0);
    op.y.as<double>()[i] = z * normal_distribution(z);
  }
}

void run(const op::GeluGrad& op) {
  clear_doubles(op.dbias, op.channels);
  for (int64_t i = 0; i < op.rows * op.channels; ++i) {
    const double z = op.x.as<double>()[i] + element_or(op.bias, i % op.channels, 0);
    const double density = std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
    op.dx.as<double>()[i] = op.dy.as<double>()[i] * (normal_distribution(z) + z * density);
    accumulate_in(op.dbias, i % op.channels, op.dx.as<double>()[i]);
  }
}

void run(const op::Swiglu& op) {
  for (int64_t i = 0; i < op.rows * op.channels; ++i) {
    const int64_t c = i % op.channels, first = 2 * i - c;
    const double a = op.x.as<double>()[first] + element_or(op.bias, c, 0);
    const double b = op.x.as<double>()[first + op.channels] + element_or(op.bias, op.channels + c, 0);
    op.y.as<double>()[i] = a * sigmoid(a) * b;
  }
}

void run(const op::SwigluGrad& op) {
  clear_doubles(op.dbias, 2 * op.channels);
  for (int64_t i = 0; i < op.rows * op.channels; ++i) {
    const int64_t c = i % op.channels, first = 2 * i - c, second = first + op.channels;
    const double a = op.x.as<double>()[first] + element_or(op.bias, c, 0);
    const double b = op.x.as<double>()[second] + element_or(op.bias, op.channels + c, 0);
    const double gate = sigmoid(a), dy = op.dy.as<double>()[i];
    accumulate_in(op.dbias, c, op.dx.as<double>()[first] = dy * b * gate * (1 + a * (1 - gate)));
    accumulate_in(op.dbias, op.channels + c, op.dx.as<double>()[second] = dy * a * gate);
  }
}

void run(const op::Attention& op) {
  const op::AttentionShape& s = op.shape;
  const int64_t dim = s.heads * s.head_width;
  for_each_query(s, [&](int64_t i, int64_t y_row, int64_t sum_row, int64_t head) {
    const double *q = op.qkv.as<double>() + head, *k = q + dim, *v = k + dim;
    const std::vector<double> scores = attention_scores(s, q + i * 3 * dim, k);
    const double largest = std::ranges::max(scores);
    double sum = 0, *y = op.y.as<double>() + y_row * s.head_width;
    for (const double score : scores) sum += std::exp(score - largest);
    if (op.log_sums) op.log_sums.as<double>()[sum_row] = largest + std::log(sum);
    std::fill_n(y, s.head_width, 0.);
    for (int64_t j = 0; j < s.tokens; ++j) {
      const double p = std::exp(scores[j] - largest) / sum;
      for (int64_t c = 0; c < s.head_width; ++c) y[c] += p * v[j * 3 * dim + c];
    }
  });
}

void run(const op::AttentionGrad& op) {
  const op::AttentionShape& s = op.shape;
  const int64_t dim = s.heads * s.head_width, token = 3 * dim;
  clear_doubles(op.dqkv, s.images * s.tokens * token);
  for_each_query(s, [&](int64_t i, int64_t y_row, int64_t sum_row, int64_t head) {
    const double *q = op.qkv.as<double>() + head, *k = q + dim, *v = k + dim;
    double *dq = op.dqkv.as<double>() + head, *dk = dq + dim, *dv = dk + dim;
    const double* dy = op.dy.as<double>() + y_row * s.head_width;
    const double delta = std::inner_product(dy, dy + s.head_width, op.y.as<double>() + y_row * s.head_width, 0.);
    const std::vector<double> scores = attention_scores(s, q + i * token, k);
    for (int64_t j = 0; j < s.tokens; ++j) {
      const double p = std::exp(scores[j] - op.log_sums.as<double>()[sum_row]);
      const double dp = std::inner_product(dy, dy + s.head_width, v + j * token, 0.);
      const double ds = p * (dp - delta) / std::sqrt(static_cast<double>(s.head_width));
      for (int64_t c = 0; c < s.head_width; ++c) {
        dq[i * token + c] += ds * k[j * token + c];
        dk[j * token + c] += ds * q[i * token + c];
        dv[j * token + c] += p * dy[c];
      }
    }
  });
}

}  // namespace tacit::reference
