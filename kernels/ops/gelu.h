// The activations of a transformer's MLP, each with the bias of the layer before it.
#pragma once

#include "kernels/op.h"

namespace tacit::op {

// With z = x + bias: y = z Phi(z), where Phi is the normal distribution (Hendrycks and Gimpel 2016), and not its tanh
// form.
struct Gelu {
  int64_t rows, channels;
  In x;     // float [rows, channels]
  In bias;  // optional, fp32 [channels]
  Out y;
  auto operands() { return std::tie(x, bias, y); }
  auto in_place() { return std::tie(y, x); }
};

struct GeluGrad {
  int64_t rows, channels;
  In dy, x, bias;
  Out dx;
  Out dbias;  // fp32 [channels]: the sum of dx's rows, whether there is a bias or not
  auto operands() { return std::tie(dy, x, bias, dx, dbias); }
  auto in_place() { return std::tie(dx, dy); }
};

// With each row of x + bias cut into halves a and b: y = a sigmoid(a) b (Shazeer 2020).
struct Swiglu {
  int64_t rows, channels;
  In x;     // float [rows, 2 * channels]
  In bias;  // optional, fp32 [2 * channels]
  Out y;    // float [rows, channels]
  auto operands() { return std::tie(x, bias, y); }
};

struct SwigluGrad {
  int64_t rows, channels;
  In dy, x, bias;
  Out dx;
  Out dbias;  // fp32 [2 * channels]: the sum of dx's rows, whether there is a bias or not
  auto operands() { return std::tie(dy, x, bias, dx, dbias); }
  auto in_place() { return std::tie(dx, x); }
};

}  // namespace tacit::op

TACIT_KERNELS(Gelu)
TACIT_KERNELS(GeluGrad)
TACIT_KERNELS(Swiglu)
TACIT_KERNELS(SwigluGrad)
TACIT_CPU_SCRATCH(GeluGrad)
TACIT_CPU_SCRATCH(SwigluGrad)
TACIT_CUDA_SCRATCH(GeluGrad)
TACIT_CUDA_SCRATCH(SwigluGrad)
