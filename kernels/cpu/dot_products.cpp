// Bound by the multipliers. A thread packs a slice of b's rows into L2, and all of a streams past it. Every sum is
// taken in one order, so equal rows give equal results wherever they lie.
#include "kernels/cpu/dot_products.h"
#include "kernels/ops/plain.h"

#include "kernels/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dot_products.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t slice_columns = 128, block_depth = 512, block_rows = 24;

void multiply_slice(const op::Matmul& op, int64_t first, int64_t columns, float* packed) {
  for (int64_t k = 0; k < op.k; k += block_depth) {
    const int64_t depth = std::min(block_depth, op.k - k);
    const Panels panels(depth, columns);
    for (int64_t column = 0; column < columns; column += panels.width) {
      transpose(op.b.as<float>() + (first + column) * op.k + k, op.k, panels.width, depth, packed + panels(0, column),
                panels.width);
    }
    for (int64_t row = 0; row < op.m; row += block_rows) {
      const int64_t rows = std::min(block_rows, op.m - row), next_rows = std::min(block_rows, op.m - row - rows);
      const float* a = op.a.as<float>() + row * op.k;
      multiply({.rows = rows,
                .columns = columns,
                .depth = depth,
                .a = a + k,
                .a_stride = op.k,
                .b = packed,
                .c = op.y.as<float>() + row * op.n + first,
                .c_stride = op.n,
                .write = k == 0 ? Product::Write::set : Product::Write::add,
                .prefetch = {std::as_bytes(std::span(a + rows * op.k, depth == op.k ? next_rows * op.k : 0))}});
    }
  }
}

void dot_products(const op::Matmul& op, void* scratch) {
  parallel_runs(op.n, slice_columns, [&](int64_t begin, int64_t end) {
    multiply_slice(op, begin, end - begin, static_cast<float*>(scratch) + thread_index() * slice_columns * block_depth);
  });
}

size_t packed_bytes() { return thread_count() * slice_columns * block_depth * sizeof(float); }

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

HWY_EXPORT(dot_products);
HWY_EXPORT(packed_bytes);

size_t DotProducts::scratch_bytes(const op::Matmul& /*op*/) { return HWY_DYNAMIC_DISPATCH(packed_bytes)(); }
void DotProducts::run(const op::Matmul& op, void* scratch) { HWY_DYNAMIC_DISPATCH(dot_products)(op, scratch); }

}  // namespace tacit::cpu
#endif
