// The optimiser, on 26 million weights, about as many as ResNet-50 has, in 200 equal tensors.
#include <fmt/core.h>

#include "benchmarks/cpu/families.h"
#include "benchmarks/cpu/harness.h"

namespace tacit::cpu_benchmark {
namespace {

constexpr int64_t tensor_count = 200, chunks_each = 16, chunk_count = tensor_count * chunks_each;
constexpr int64_t weight_count = chunk_count * op::Chunks::longest;

op::Chunks equal_chunks(Bench& b) {
  return {chunk_count, tensor_count,
          b.indices(chunk_count + 1, [](int64_t i) { return i * op::Chunks::longest / op::Chunks::grain; }),
          b.indices(chunk_count, [](int64_t i) { return i / chunks_each; }),
          b.indices(tensor_count + 1, [](int64_t i) { return i * chunks_each; })};
}

op::TrustRatios trust_ratios(Bench& b) {
  return {.chunks = equal_chunks(b),
          .w = b.operand(f32, weight_count),
          .gradient = b.operand(f32, weight_count),
          .rules = b.operand(f32, 3 * tensor_count, 0),
          .trust = b.operand(f32, tensor_count, 0),
          .scaled_rules = b.operand<Out>(f32, 3 * tensor_count),
          .summary = b.operand<Out>(f32, 4)};
}

op::Optimize optimize(Bench& b, op::Optimize::Kind kind) {
  return {.kind = kind,
          .chunks = equal_chunks(b),
          .momentum = 0.9,
          .second_momentum = 0.999,
          .epsilon = 1e-8,
          .gradient = b.operand(f32, weight_count),
          .rules = b.operand(f32, 3 * tensor_count, 0),
          .rate = b.operand(f32, 1, 0),
          .steps = b.operand(f32, 1, 0),
          .w = b.state(weight_count),
          .v = b.state(weight_count),
          .u = op::Optimize::is_adam(kind) ? b.state(weight_count) : InOut(),
          .squares = b.operand<Out>(f32, chunk_count)};
}

// Also moves an average of the weights, as MoCo does. In bf16 it rounds a copy of each.
op::Optimize sgd_with_ema(Bench& b, DType dtype) {
  op::Optimize step = optimize(b, op::Optimize::Kind::sgd);
  step.nesterov = true;
  step.ema_rate = b.operand(f32, 1, 0.001, 0.001);
  step.ema = b.state(weight_count);
  if (dtype != f32) {
    step.w_copy = b.operand<InOut>(dtype, weight_count);
    step.ema_copy = b.operand<InOut>(dtype, weight_count);
  }
  return step;
}

}  // namespace

void add_optimizer_ops() {
  using Kind = op::Optimize::Kind;
  add_stream("optimizer/trust_ratios", trust_ratios);
  add_stream("optimizer/sgd", [](Bench& b) { return optimize(b, Kind::sgd_rate_inside); });
  add_stream("optimizer/adam", [](Bench& b) { return optimize(b, Kind::adam); });
  add_stream("optimizer/adamw", [](Bench& b) { return optimize(b, Kind::adamw); });
  for (const DType dtype : activation_types) {
    add_stream(fmt::format("resnet50/sgd_with_ema/{}", name_of(dtype)),
               [=](Bench& b) { return sgd_with_ema(b, dtype); });
  }
}

}  // namespace tacit::cpu_benchmark
