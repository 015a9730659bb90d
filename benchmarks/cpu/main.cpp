// Times single CPU kernels on the shapes of real networks, with all cores or OMP_NUM_THREADS of them.
//
//   cpu_benchmark --benchmark_filter='resnet18/.*/fp32'
//
// `peak%` compares with what this run measured first: multiply-adds in registers, or adding two arrays that are too
// large for the cache. Winograd is credited with a direct convolution's operations, so it can exceed 100.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include "benchmarks/cpu/families.h"
#include "benchmarks/cpu/harness.h"

int main(int argc, char** argv) {
  using namespace tacit::cpu_benchmark;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  for (const auto& [name, rate] :
       {std::pair{"fp32 GFLOP/s", peak().fp32_flops}, {"bf16 GFLOP/s", peak().bf16_flops}, {"GB/s", peak().bytes}}) {
    benchmark::AddCustomContext(fmt::format("peak {}", name), fmt::format("{:.0f}", rate / 1e9));
  }
  add_activation_ops();
  add_batch_norm_ops();
  add_contrastive_ops();
  add_dense_ops();
  add_identity_ops();
  add_image_ops();
  add_optimizer_ops();
  add_plain_ops();
  add_soft_label_ops();
  add_transformer_ops();
  add_view_ops();
  benchmark::RunSpecifiedBenchmarks();
}
