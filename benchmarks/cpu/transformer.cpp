// The layers of ViT-S/14, on 16 images of 224 pixels.
#include <fmt/core.h>

#include "benchmarks/cpu/families.h"
#include "benchmarks/cpu/harness.h"
#include "kernels/cpu/gemm.h"

namespace tacit::cpu_benchmark {
namespace {

constexpr int64_t vit_images = 16, vit_tokens = 257, vit_rows = vit_images * vit_tokens, vit_dim = 384;

void add_token_linear(int64_t inputs, int64_t outputs, bool gelu, DType dtype, bool eight_bits) {
  const std::string name = fmt::format("vit/linear_{}_to_{}/{}", inputs, outputs, eight_bits ? "int8" : name_of(dtype));
  const auto flops = static_cast<double>(2 * vit_rows * inputs * outputs);
  const auto packing = [=](Bench& b) {
    const auto& multiplier = cpu::multiplier_for(dtype, eight_bits);
    return op::PackWeights{inputs,
                           outputs,
                           true,
                           eight_bits,
                           b.operand(dtype, inputs * outputs, -0.1, 0.1),
                           b.operand<Out>(f32, cpu::packed_words(multiplier, inputs, outputs))};
  };
  add_arithmetic(name + (gelu ? "/forward_gelu" : "/forward"), dtype, flops, [=](Bench& b) {
    const op::PackWeights weights = packing(b);
    b.runner(weights);
    return op::PackedLinear{vit_rows,
                            inputs,
                            outputs,
                            gelu,
                            eight_bits,
                            b.operand(dtype, vit_rows * inputs),
                            {weights.packed},
                            b.operand(f32, outputs),
                            {},
                            b.operand<Out>(dtype, vit_rows * outputs)};
  });
  add_stream(name + "/pack", packing);
  if (eight_bits) return;
  add_arithmetic(name + "/weight_grad", dtype, flops, [=](Bench& b) {
    return op::Matmul{outputs,
                      inputs,
                      vit_rows,
                      true,
                      false,
                      b.operand(dtype, vit_rows * outputs),
                      b.operand(dtype, vit_rows * inputs),
                      b.operand<Out>(f32, inputs * outputs)};
  });
}

void add_attention(int64_t images, int64_t tokens, DType dtype) {
  const op::AttentionShape shape{images, tokens, tokens, 6, 64};
  const int64_t count = images * tokens * vit_dim, queries = images * tokens * shape.heads;
  const auto product = static_cast<double>(2 * count * tokens);
  const auto name = [&](const char* pass) {
    return fmt::format("vit/attention_{}/{}/{}", tokens, pass, name_of(dtype));
  };
  add_arithmetic(name("forward"), dtype, 2 * product, [=](Bench& b) {
    return op::Attention{shape, b.operand(dtype, 3 * count), b.operand<Out>(dtype, count)};
  });
  add_arithmetic(name("grad"), dtype, 5 * product, [=](Bench& b) {
    return op::AttentionGrad{shape,
                             b.operand(dtype, count),
                             b.operand(dtype, 3 * count),
                             b.operand(dtype, count),
                             b.operand(f32, queries, 6, 7),
                             b.operand<Out>(dtype, 3 * count)};
  });
}

void add_stream_ops(DType dtype) {
  constexpr int64_t count = vit_rows * vit_dim;
  const auto name = [&](const char* op) { return fmt::format("vit/{}/{}", op, name_of(dtype)); };
  const auto vector = [](Bench& b) { return b.operand(f32, vit_dim); };
  const auto branch = [=](Bench& b) { return op::Branch{vit_tokens, b.operand(dtype, count), vector(b), vector(b)}; };
  add_stream(name("add_norm"), [=](Bench& b) {
    return op::AddNorm{vit_rows,
                       vit_dim,
                       1e-6,
                       b.operand(f32, count),
                       branch(b),
                       vector(b),
                       vector(b),
                       b.operand<OptionalOut>(f32, count),
                       b.operand<OptionalOut>(dtype, count)};
  });
  add_stream(name("add_norm_grad"), [=](Bench& b) {
    const auto sums = [&] { return b.operand<OptionalOut>(f32, vit_dim); };
    return op::AddNormGrad{vit_rows,
                           vit_dim,
                           1e-6,
                           b.operand(dtype, count),
                           b.operand(f32, count),
                           vector(b),
                           b.operand(f32, count),
                           branch(b),
                           b.operand<OptionalOut>(f32, count),
                           b.operand<OptionalOut>(dtype, count),
                           sums(),
                           sums(),
                           sums(),
                           sums()};
  });

  constexpr int64_t hidden = 4 * vit_dim;
  const auto z = [=](Bench& b) { return b.operand(dtype, 4 * count, -4, 4); };
  add_stream(name("gelu"), [=](Bench& b) {
    return op::Gelu{vit_rows, hidden, z(b), b.operand(f32, hidden), b.operand<Out>(dtype, 4 * count)};
  });
  add_stream(name("gelu_grad"), [=](Bench& b) {
    return op::GeluGrad{vit_rows,
                        hidden,
                        z(b),
                        z(b),
                        b.operand(f32, hidden),
                        b.operand<Out>(dtype, 4 * count),
                        b.operand<Out>(f32, hidden)};
  });
  add_stream(name("swiglu"), [=](Bench& b) {
    return op::Swiglu{vit_rows, hidden / 2, z(b), b.operand(f32, hidden), b.operand<Out>(dtype, 2 * count)};
  });
  add_stream(name("swiglu_grad"), [=](Bench& b) {
    return op::SwigluGrad{vit_rows,
                          hidden / 2,
                          b.operand(dtype, 2 * count),
                          z(b),
                          b.operand(f32, hidden),
                          b.operand<Out>(dtype, 4 * count),
                          b.operand<Out>(f32, hidden)};
  });
}

}  // namespace

void add_transformer_ops() {
  for (const auto& [dtype, eight_bits] : {std::pair(f32, false), {DType::bf16, false}, {DType::bf16, true}}) {
    add_token_linear(vit_dim, 3 * vit_dim, false, dtype, eight_bits);
    add_token_linear(vit_dim, vit_dim, false, dtype, eight_bits);
    add_token_linear(vit_dim, 4 * vit_dim, true, dtype, eight_bits);
    add_token_linear(4 * vit_dim, vit_dim, false, dtype, eight_bits);
  }
  for (const DType dtype : activation_types) {
    add_attention(vit_images, vit_tokens, dtype);
    add_attention(2, 1370, dtype);
    add_stream_ops(dtype);
  }
}

}  // namespace tacit::cpu_benchmark
