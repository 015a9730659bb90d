// What a loss is written in. Calling these computes nothing: they record the step, and all have gradients.
#pragma once

#include <vector>

#include "tacit/context.h"

namespace tacit::v2 {

// A handle on FP32 numbers, valid until the method's loss returns.
class TACIT_API Tensor {
 public:
  std::vector<int64_t> shape() const;

 private:
  friend struct Access;
  struct Impl;
  explicit Tensor(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<const Impl> impl_;
};

// These broadcast as NumPy does.
TACIT_API Tensor operator+(const Tensor& a, const Tensor& b);
TACIT_API Tensor operator-(const Tensor& a, const Tensor& b);
TACIT_API Tensor operator*(const Tensor& a, const Tensor& b);
TACIT_API Tensor operator/(const Tensor& a, const Tensor& b);

TACIT_API Tensor operator+(const Tensor& x, double number);
TACIT_API Tensor operator*(const Tensor& x, double number);
inline Tensor operator-(const Tensor& x) { return x * -1; }
inline Tensor operator-(const Tensor& x, double number) { return x + -number; }
inline Tensor operator/(const Tensor& x, double number) { return x * (1 / number); }
inline Tensor operator+(double number, const Tensor& x) { return x + number; }
inline Tensor operator-(double number, const Tensor& x) { return -x + number; }
inline Tensor operator*(double number, const Tensor& x) { return x * number; }

TACIT_API Tensor exp(const Tensor& x);
TACIT_API Tensor log(const Tensor& x);
TACIT_API Tensor sqrt(const Tensor& x);
TACIT_API Tensor relu(const Tensor& x);
TACIT_API Tensor stop_gradient(const Tensor& x);
// Scales each vector along the last axis to length 1.
TACIT_API Tensor l2_normalize(const Tensor& x);

enum class Transpose : uint8_t { neither, first, second };
TACIT_API Tensor matmul(const Tensor& a, const Tensor& b, Transpose transpose = Transpose::neither);

// With an axis they keep it, at size 1. Without one they give a scalar.
TACIT_API Tensor sum(const Tensor& x, int axis);
TACIT_API Tensor sum(const Tensor& x);
TACIT_API Tensor mean(const Tensor& x, int axis);
TACIT_API Tensor mean(const Tensor& x);
TACIT_API Tensor logsumexp(const Tensor& x, int axis);

TACIT_API Tensor reshape(const Tensor& x, const std::vector<int64_t>& shape);
TACIT_API Tensor slice(const Tensor& x, int axis, int64_t begin, int64_t count);
TACIT_API Tensor concat(const Tensor& a, const Tensor& b, int axis);

// Joins all ranks' tensors along the first axis. Gradients go back to the rank that they belong to.
TACIT_API Tensor all_gather(const Tensor& x);

}  // namespace tacit::v2
