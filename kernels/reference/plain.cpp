#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/ops/plain.h"

namespace tacit::reference {
namespace {

double apply(const op::Unary& op, double x) {
  switch (op.kind) {
    case op::Unary::Kind::affine: return op.scale * x + op.shift;
    case op::Unary::Kind::exp: return std::exp(x);
    case op::Unary::Kind::log: return std::log(x);
    case op::Unary::Kind::sqrt: return std::sqrt(x);
    case op::Unary::Kind::tanh: return std::tanh(x);
    case op::Unary::Kind::relu: return x < 0 ? 0 : x;
  }
  return NAN;
}

double apply(op::Binary::Kind kind, double a, double b) {
  switch (kind) {
    case op::Binary::Kind::add: return a + b;
    case op::Binary::Kind::subtract: return a - b;
    case op::Binary::Kind::multiply: return a * b;
    case op::Binary::Kind::divide: return a / b;
    case op::Binary::Kind::greater: return a > b ? 1 : 0;
    case op::Binary::Kind::equal: return a == b ? 1 : 0;
  }
  return NAN;
}

// For any type. Offsets and the count are elements.
void copy(const In& from, int64_t from_offset, const Out& to, int64_t to_offset, int64_t count) {
  const size_t size = size_of(from.dtype);
  std::memcpy(to.as<std::byte>() + to_offset * size, from.as<std::byte>() + from_offset * size, count * size);
}

}  // namespace

void run(const op::Fill& op) { std::fill_n(op.y.as<double>(), op.count, op.value); }

void run(const op::Cast& op) { copy(op.x, 0, op.y, 0, op.count); }

void run(const op::Unary& op) {
  for (int64_t i = 0; i < op.count; ++i) op.y.as<double>()[i] = apply(op, op.x.as<double>()[i]);
}

void run(const op::Binary& op) {
  const double *a = op.a.as<double>(), *b = op.b.as<double>();
  for (int64_t i = 0; i < op.count; ++i) op.y.as<double>()[i] = apply(op.kind, a[i], b[i]);
}

void run(const op::Reduce& op) {
  for (int64_t o = 0; o < op.outer; ++o) {
    for (int64_t i = 0; i < op.inner; ++i) {
      const double* x = op.x.as<double>() + o * op.length * op.inner + i;
      double result = x[0];
      for (int64_t l = 1; l < op.length; ++l) {
        const double next = x[l * op.inner];
        result = op.kind == op::Reduce::Kind::sum ? result + next : next > result || std::isnan(next) ? next : result;
      }
      op.y.as<double>()[o * op.inner + i] = result;
    }
  }
}

void run(const op::Broadcast& op) {
  for (int64_t row = 0; row < op.outer * op.length; ++row) {
    copy(op.x, row / op.length * op.inner, op.y, row * op.inner, op.inner);
  }
}

void run(const op::Slice& op) {
  for (int64_t row = 0; row < op.rows; ++row) copy(op.x, row * op.width + op.begin, op.y, row * op.count, op.count);
}

void run(const op::Concat& op) {
  const int64_t width = op.a_width + op.b_width;
  for (int64_t row = 0; row < op.rows; ++row) {
    copy(op.a, row * op.a_width, op.y, row * width, op.a_width);
    copy(op.b, row * op.b_width, op.y, row * width + op.a_width, op.b_width);
  }
}

void run(const op::GatherRows& op) {
  for (int64_t i = 0; i < op.rows; ++i) copy(op.x, op.index.as<int32_t>()[i] * op.width, op.y, i * op.width, op.width);
}

void run(const op::ScatterAddRows& op) {
  std::fill_n(op.y.as<double>(), op.y_rows * op.width, 0.);
  for (int64_t i = 0; i < op.rows; ++i) {
    double* y = op.y.as<double>() + op.index.as<int32_t>()[i] * op.width;
    for (int64_t j = 0; j < op.width; ++j) y[j] += op.x.as<double>()[i * op.width + j];
  }
}

void run(const op::Matmul& op) {
  const double *a = op.a.as<double>(), *b = op.b.as<double>();
  for (int64_t i = 0; i < op.m; ++i) {
    for (int64_t j = 0; j < op.n; ++j) {
      double sum = 0;
      for (int64_t l = 0; l < op.k; ++l) {
        sum += a[op.transpose_a ? l * op.m + i : i * op.k + l] * b[op.transpose_b ? j * op.k + l : l * op.n + j];
      }
      op.y.as<double>()[i * op.n + j] = sum;
    }
  }
}

}  // namespace tacit::reference
