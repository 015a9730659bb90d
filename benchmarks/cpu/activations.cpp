// What follows a convolution that has no batch norm: a bias with its ReLU, or a PReLU.
#include <fmt/core.h>

#include "benchmarks/cpu/families.h"
#include "benchmarks/cpu/harness.h"

namespace tacit::cpu_benchmark {
namespace {

void add_bias(int64_t side, int64_t channels, DType dtype) {
  const int64_t rows = 256 * side * side, count = rows * channels;
  const auto name = [&](const char* pass) {
    return fmt::format("bias/{}px_{}/{}/{}", side, channels, pass, name_of(dtype));
  };
  add_stream(name("forward"), [=](Bench& b) {
    return op::Bias{.rows = rows,
                    .channels = channels,
                    .activation = op::Activation::relu,
                    .x = b.operand(dtype, count),
                    .bias = b.operand(f32, channels),
                    .residual = b.operand(dtype, count),
                    .y = b.operand<Out>(dtype, count)};
  });
  add_stream(name("grad"), [=](Bench& b) {
    return op::BiasGrad{
        .rows = rows, .channels = channels, .dy = b.operand(dtype, count), .dbias = b.operand<Out>(f32, channels)};
  });
}

// SphereNet's first stage on faces of 112 by 96 pixels.
void add_prelu(DType dtype) {
  constexpr int64_t pixels = 64 * 56 * 48, channels = 64;
  const auto add_op = [&](const char* name, const MakeOp& make) {
    add_stream(fmt::format("identity/{}/{}", name, name_of(dtype)), make);
  };
  const auto map = [=](Bench& b) { return b.operand(dtype, pixels * channels); };
  const auto result = [=](Bench& b) { return b.operand<Out>(dtype, pixels * channels); };
  add_op("prelu", [=](Bench& b) {
    return op::Prelu{pixels, channels, map(b), {}, b.operand(f32, channels), map(b), result(b)};
  });
  add_op("prelu_grad", [=](Bench& b) {
    return op::PreluGrad{
        pixels, channels, map(b), map(b), {}, b.operand(f32, channels), result(b), b.operand<Out>(f32, 2 * channels)};
  });
}

}  // namespace

void add_activation_ops() {
  for (const DType dtype : activation_types) {
    add_bias(32, 32, dtype);
    add_bias(8, 128, dtype);
    add_prelu(dtype);
  }
}

}  // namespace tacit::cpu_benchmark
