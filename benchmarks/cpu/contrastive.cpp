// Unit vectors, and InfoNCE against a queue.
#include <fmt/core.h>

#include "benchmarks/cpu/families.h"
#include "benchmarks/cpu/harness.h"

namespace tacit::cpu_benchmark {
namespace {

// Matrices of 64 MiB, which no cache holds.
void add_l2_normalize() {
  constexpr int64_t count = 16 << 20, width = 128, rows = count / width;
  const auto x = [](Bench& b) { return b.operand(f32, count, 0.1); };
  add_stream("plain/l2_normalize", [=](Bench& b) {
    return op::L2Normalize{rows, width, x(b), b.operand<Out>(f32, count)};
  });
  add_stream("plain/l2_normalize_grad", [=](Bench& b) {
    return op::L2NormalizeGrad{rows, width, x(b), x(b), b.operand(f32, rows, 0.1), b.operand<Out>(f32, count)};
  });
}

void add_info_nce(DType dtype) {
  constexpr int64_t rows = 256, width = 128, keys = 65536;
  constexpr double flops = 4.0 * rows * width * keys;
  add_arithmetic(fmt::format("info_nce/256x65536/{}", name_of(dtype)), dtype, flops, [=](Bench& b) {
    const auto near_unit = [&](DType type, int64_t count) { return b.operand(type, count * width, -0.15, 0.15); };
    return op::InfoNce{rows,
                       width,
                       keys,
                       0.2,
                       near_unit(f32, rows),
                       near_unit(f32, rows),
                       near_unit(dtype, keys),
                       b.operand<Out>(f32, rows),
                       b.operand<Out>(f32, rows),
                       b.operand<Out>(f32, rows * width)};
  });
}

}  // namespace

void add_contrastive_ops() {
  add_l2_normalize();
  for (const DType dtype : activation_types) add_info_nce(dtype);
}

}  // namespace tacit::cpu_benchmark
