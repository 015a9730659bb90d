#include <algorithm>

#include "engine/ops.h"

namespace tacit {
namespace {

using UnaryKind = op::Unary::Kind;
using BinaryKind = op::Binary::Kind;

Tensor unary(std::string_view name, UnaryKind kind, const Tensor& x, double scale = 1, double shift = 0) {
  require(x.dtype() == DType::f32, name, "fp32", {x});
  Tensor y = x.like();
  x.graph().emit(op::Unary{.kind = kind, .count = x.count(), .scale = scale, .shift = shift, .x = x, .y = y});
  return y;
}

// The operands of a binary op, broadcast to one shape.
struct Pair {
  Tensor a, b;

  Pair(std::string_view name, const Tensor& left, const Tensor& right) {
    require(is_floating(left.dtype()) && left.dtype() == right.dtype(), name, "one floating type", {left, right});
    Shape shape(std::max(left.rank(), right.rank()));
    for (int back = 1; back <= std::ssize(shape); ++back) {
      const int64_t l = back <= left.rank() ? left.size(-back) : 1, r = back <= right.rank() ? right.size(-back) : 1;
      require(l == r || l == 1 || r == 1, name, "shapes that broadcast", {left, right});
      shape[shape.size() - back] = std::max(l, r);
    }
    a = broadcast_to(left, shape);
    b = broadcast_to(right, shape);
  }

  Tensor apply(BinaryKind kind) const {
    Tensor y = a.like();
    a.graph().emit(op::Binary{.kind = kind, .count = a.count(), .a = a, .b = b, .y = y});
    return y;
  }

  Tensor with_rule(const Tensor& y, GradientRule rule) const {
    return a.graph().differentiable(y, {a, b}, std::move(rule));
  }
};

Tensor with_rule(const Tensor& y, const Tensor& x, const std::function<Tensor(const Tensor&)>& rule) {
  return x.graph().differentiable(y, {x}, [rule](const Tensor& dy) { return std::vector{rule(dy)}; });
}

// For any floating type.
Tensor negated(const Tensor& x) { return cast(-cast(x, DType::f32), x.dtype()); }

}  // namespace

Tensor full(Graph& graph, Shape shape, double value, DType dtype) {
  Tensor y = graph.make(dtype, std::move(shape));
  require(is_floating(dtype), "full", "a floating type", {y});
  graph.emit(op::Fill{.count = y.count(), .value = value, .y = y});
  return y;
}

Tensor cast(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  require(is_floating(x.dtype()) && is_floating(dtype), "cast", "floating types", {x});
  const Tensor y = x.graph().make(dtype, x.shape());
  x.graph().emit(op::Cast{.count = x.count(), .x = x, .y = y});
  return with_rule(y, x, [](const Tensor& dy) { return dy; });  // Autograd casts every gradient to its input's type.
}

Tensor operator+(const Tensor& a, const Tensor& b) {
  const Pair x("add", a, b);
  return x.with_rule(x.apply(BinaryKind::add), [](const Tensor& dy) { return std::vector{dy, dy}; });
}

Tensor operator-(const Tensor& a, const Tensor& b) {
  const Pair x("subtract", a, b);
  return x.with_rule(x.apply(BinaryKind::subtract), [](const Tensor& dy) { return std::vector{dy, negated(dy)}; });
}

Tensor operator*(const Tensor& a, const Tensor& b) {
  const Pair x("multiply", a, b);
  return x.with_rule(x.apply(BinaryKind::multiply), [x](const Tensor& dy) { return std::vector{dy * x.b, dy * x.a}; });
}

Tensor operator/(const Tensor& a, const Tensor& b) {
  const Pair x("divide", a, b);
  const Tensor y = x.apply(BinaryKind::divide);
  return x.with_rule(y, [x, y](const Tensor& dy) {
    const Tensor da = dy / x.b;
    return std::vector{da, negated(da * y)};
  });
}

Tensor greater(const Tensor& a, const Tensor& b) { return Pair("greater", a, b).apply(BinaryKind::greater); }

Tensor equal(const Tensor& a, const Tensor& b) { return Pair("equal", a, b).apply(BinaryKind::equal); }

Tensor affine(const Tensor& x, double scale, double shift) {
  if (scale == 1 && shift == 0) return x;
  return with_rule(unary("affine", UnaryKind::affine, x, scale, shift), x,
                   [scale](const Tensor& dy) { return dy * scale; });
}

Tensor exp(const Tensor& x) {
  const Tensor y = unary("exp", UnaryKind::exp, x);
  return with_rule(y, x, [y](const Tensor& dy) { return dy * y; });
}

Tensor log(const Tensor& x) {
  return with_rule(unary("log", UnaryKind::log, x), x, [x](const Tensor& dy) { return dy / x; });
}

Tensor sqrt(const Tensor& x) {
  const Tensor y = unary("sqrt", UnaryKind::sqrt, x);
  return with_rule(y, x, [y](const Tensor& dy) { return dy / (2 * y); });
}

Tensor tanh(const Tensor& x) {
  const Tensor y = unary("tanh", UnaryKind::tanh, x);
  return with_rule(y, x, [y](const Tensor& dy) { return dy * (1 - y * y); });
}

Tensor relu(const Tensor& x) {
  const Tensor y = unary("relu", UnaryKind::relu, x);
  return with_rule(y, x, [y](const Tensor& dy) { return dy * greater(y, full(y.graph(), y.shape(), 0)); });
}

Tensor matmul(const Tensor& a, const Tensor& b, Transpose transpose) {
  require(a.rank() == 2 && b.rank() == 2 && is_floating(a.dtype()) && a.dtype() == b.dtype(), "matmul",
          "two matrices of one floating type", {a, b});
  const int64_t m = a.size(transpose.a ? 1 : 0), k = a.size(transpose.a ? 0 : 1), n = b.size(transpose.b ? 0 : 1);
  require(k == b.size(transpose.b ? 1 : 0), "matmul", "equal inner sizes", {a, b});
  const Tensor y = a.graph().make(DType::f32, {m, n});
  a.graph().emit(op::Matmul{m, n, k, transpose.a, transpose.b, a, b, y});

  return a.graph().differentiable(y, {a, b}, [a, b, transpose](const Tensor& wide_dy) {
    const Tensor dy = cast(wide_dy, a.dtype());
    return std::vector{transpose.a ? matmul(b, dy, {transpose.b, true}) : matmul(dy, b, {false, !transpose.b}),
                       transpose.b ? matmul(dy, a, {true, transpose.a}) : matmul(a, dy, {!transpose.a, false})};
  });
}

Tensor dot_products(const Tensor& a, const Tensor& b) {
  require(
      a.rank() == 2 && b.rank() == 2 && a.dtype() == DType::f32 && b.dtype() == DType::f32 && a.size(1) == b.size(1),
      "dot_products", "two fp32 matrices whose rows are equally long", {a, b});
  Tensor y = a.graph().make(DType::f32, {a.size(0), b.size(0)});
  a.graph().emit(op::Matmul{a.size(0), b.size(0), a.size(1), false, true, a, b, y, true});
  return y;
}

}  // namespace tacit
