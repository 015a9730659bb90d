#include <algorithm>

#include "api/access.h"
#include "engine/ops.h"

namespace tacit::v2 {
namespace {

const tacit::Tensor& inner(const Tensor& x) { return Access::unwrap(x); }
const tacit::Tensor& beside(const Tensor& first, const Tensor& x) { return Access::unwrap(x, inner(first).graph()); }

}  // namespace

Tensor Access::wrap(tacit::Tensor tensor, std::weak_ptr<const void> tracing) {
  return Tensor(std::make_shared<Tensor::Impl>(Tensor::Impl{std::move(tensor), std::move(tracing)}));
}

Tensor Access::wrap(tacit::Tensor tensor, const Tensor& operand) {
  return wrap(std::move(tensor), operand.impl_->tracing);
}

const tacit::Tensor& Access::unwrap(const Tensor& tensor) {
  if (tensor.impl_ && !tensor.impl_->tracing.expired()) return tensor.impl_->tensor;
  throw std::invalid_argument("a tensor is used after it was moved from, or after the loss that made it has returned.");
}

const tacit::Tensor& Access::unwrap(const Tensor& tensor, const Graph& graph) {
  if (&unwrap(tensor).graph() != &graph) throw std::invalid_argument("a tensor of one loss is used in another.");
  return unwrap(tensor);
}

std::vector<int64_t> Tensor::shape() const { return inner(*this).shape(); }

Tensor operator+(const Tensor& a, const Tensor& b) { return Access::wrap(inner(a) + beside(a, b), a); }
Tensor operator-(const Tensor& a, const Tensor& b) { return Access::wrap(inner(a) - beside(a, b), a); }
Tensor operator*(const Tensor& a, const Tensor& b) { return Access::wrap(inner(a) * beside(a, b), a); }
Tensor operator/(const Tensor& a, const Tensor& b) { return Access::wrap(inner(a) / beside(a, b), a); }
Tensor operator+(const Tensor& x, double number) { return Access::wrap(inner(x) + number, x); }
Tensor operator*(const Tensor& x, double number) { return Access::wrap(inner(x) * number, x); }

Tensor exp(const Tensor& x) { return Access::wrap(exp(inner(x)), x); }
Tensor log(const Tensor& x) { return Access::wrap(log(inner(x)), x); }
Tensor sqrt(const Tensor& x) { return Access::wrap(sqrt(inner(x)), x); }
Tensor relu(const Tensor& x) { return Access::wrap(relu(inner(x)), x); }
Tensor stop_gradient(const Tensor& x) { return Access::wrap(stop_gradient(inner(x)), x); }
Tensor l2_normalize(const Tensor& x) { return Access::wrap(l2_normalize(inner(x)), x); }

Tensor matmul(const Tensor& a, const Tensor& b, Transpose transpose) {
  const tacit::Transpose which{.a = transpose == Transpose::first, .b = transpose == Transpose::second};
  return Access::wrap(matmul(inner(a), beside(a, b), which), a);
}

Tensor sum(const Tensor& x, int axis) { return Access::wrap(sum(inner(x), axis), x); }
Tensor sum(const Tensor& x) { return Access::wrap(sum(inner(x)), x); }
Tensor mean(const Tensor& x, int axis) { return Access::wrap(mean(inner(x), axis), x); }
Tensor mean(const Tensor& x) { return Access::wrap(mean(inner(x)), x); }
Tensor logsumexp(const Tensor& x, int axis) { return Access::wrap(logsumexp(inner(x), axis), x); }

Tensor reshape(const Tensor& x, const std::vector<int64_t>& shape) {
  require(std::ranges::all_of(shape, [](int64_t size) { return size > 0; }), "reshape", "sizes above 0", {inner(x)});
  return Access::wrap(inner(x).reshaped(shape), x);
}

Tensor slice(const Tensor& x, int axis, int64_t begin, int64_t count) {
  return Access::wrap(slice(inner(x), axis, begin, count), x);
}

Tensor concat(const Tensor& a, const Tensor& b, int axis) {
  return Access::wrap(concat(inner(a), beside(a, b), axis), a);
}

Tensor all_gather(const Tensor& x) { return Access::wrap(all_gather(inner(x)), x); }

}  // namespace tacit::v2
