// Batch norm's four passes.
#include <fmt/core.h>

#include "benchmarks/cpu/families.h"
#include "benchmarks/cpu/harness.h"
#include "benchmarks/cpu/networks.h"

namespace tacit::cpu_benchmark {
namespace {

void add_batch_norm(const Network& network, int64_t side, int64_t channels, DType dtype) {
  const op::Segments segments{network.groups, network.batch / network.groups * side * side, channels};
  const int64_t count = network.batch * side * side * channels, table = network.groups * 2 * channels;
  const auto name = [&](const char* pass) {
    return fmt::format("{}/{}px_{}_batch_norm/{}/{}", network.name, side, channels, pass, name_of(dtype));
  };
  add_stream(name("moments"), [=](Bench& b) {
    return op::BatchNormMoments{segments, b.operand(dtype, count), b.operand<Out>(f32, table)};
  });
  add_stream(name("normalize"), [=](Bench& b) {
    return op::BatchNorm{.segments = segments,
                         .epsilon = 1e-5,
                         .relu = true,
                         .x = b.operand(dtype, count),
                         .moments = b.operand(f32, table, 0.1),
                         .gamma = b.operand(f32, channels),
                         .beta = b.operand(f32, channels),
                         .residual = b.operand(dtype, count),
                         .y = b.operand<Out>(dtype, count),
                         .mask = b.operand<OptionalOut>(DType::u8, count / 8)};
  });
  add_stream(name("grad_sums"), [=](Bench& b) {
    return op::BatchNormGradSums{.segments = segments,
                                 .dy = b.operand(dtype, count),
                                 .x = b.operand(dtype, count),
                                 .saved = b.operand(f32, table),
                                 .mask = b.operand(DType::u8, count / 8),
                                 .sums = b.operand<Out>(f32, table)};
  });
  add_stream(name("grad"), [=](Bench& b) {
    return op::BatchNormGrad{segments,
                             false,
                             b.operand(dtype, count),
                             b.operand(dtype, count),
                             b.operand(f32, table),
                             b.operand(DType::u8, count / 8),
                             b.operand(f32, channels),
                             b.operand(f32, table),
                             b.operand<Out>(dtype, count),
                             b.operand<Out>(f32, channels),
                             b.operand<Out>(f32, channels)};
  });
}

}  // namespace

void add_batch_norm_ops() {
  for (const DType dtype : activation_types) {
    for (const Network& network : networks()) {
      for (const Layer& layer : network.layers) {
        if (layer.channels == layer.filters) add_batch_norm(network, layer.side, layer.filters, dtype);
      }
    }
  }
}

}  // namespace tacit::cpu_benchmark
