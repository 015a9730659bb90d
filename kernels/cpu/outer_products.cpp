// Bound by the multipliers. A thread owns a block of y. It packs a few hundred rows of both factors at a time, as their
// long strides would crowd into a few sets of the cache. No sum's order depends on the number of threads.
#include "kernels/cpu/outer_products.h"

#include "kernels/cpu/fast_product.h"
#include "kernels/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/outer_products.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t most_depth = 384, slice_columns = 12 * lanes, strip_rows = 3 * lanes;
constexpr int64_t rows_packed_together = 4;  // So that the writes fill whole lines of the cache.

// Small blocks keep all threads busy, and large ones pack less, as each packs its own factors.
struct Blocks {
  int64_t rows = 0, columns = 0, across = 0, count = 0;

  explicit Blocks(const op::Matmul& op) {
    constexpr int64_t longest = 1024, multiply_adds_per_packed = 24;
    const int64_t threads = thread_count(), fewest_down = ceil_div(op.m, longest),
                  fewest_across = ceil_div(op.n, longest);
    int64_t least_time = INT64_MAX;
    for (int64_t down = fewest_down; down < fewest_down + threads; ++down) {
      for (int64_t over = fewest_across; over < fewest_across + ceil_div(threads, down - fewest_down + 1); ++over) {
        const int64_t height = round_up(ceil_div(op.m, down), strip_rows),
                      width = round_up(ceil_div(op.n, over), 4 * lanes);
        const int64_t blocks = ceil_div(op.m, height) * ceil_div(op.n, width);
        const int64_t time = ceil_div(blocks, threads) * (height * width + multiply_adds_per_packed * (height + width));
        if (time >= least_time) continue;
        std::tie(least_time, rows, columns, across, count) =
            std::tuple(time, height, width, ceil_div(op.n, width), blocks);
      }
    }
  }
  int64_t floats_per_thread() const { return most_depth * (rows + columns); }
};

// `rows` of `count` columns -> their place in [count / width, depth, width]. It fetches as many more.
HWY_INLINE void pack_rows(const float* from, int64_t stride, int64_t rows, int64_t count, int64_t depth, int64_t width,
                          float* to) {
  for (int64_t first = 0; first < count; first += width, to += depth * width) {
    for (int64_t k = 0; k < rows; ++k) {
      for_each_vector(0, std::min(width, count - first), [=](int64_t i, auto n) {
        __builtin_prefetch(from + (k + rows) * stride + first + i, 0, 2);
        store(load(from + k * stride + first + i, n), to + k * width + i);
      });
    }
  }
}

struct Block {
  int64_t first_row, rows, first, columns;
  float *a, *b;  // Room for most_depth rows of each factor.
};

void multiply_plain(const op::Matmul& op, const Block& block) {
  const auto [first_row, rows, first, columns, a, b] = block;
  const int64_t even_depth = ceil_div(op.k, ceil_div(op.k, most_depth));
  for (int64_t start = 0; start < op.k; start += even_depth) {
    const int64_t depth = std::min(even_depth, op.k - start);
    for (int64_t k = 0; k < depth; k += rows_packed_together) {
      const int64_t run = std::min(rows_packed_together, depth - k);
      pack_rows(op.a.as<float>() + (start + k) * op.m + first_row, op.m, run, rows, depth, strip_rows,
                a + k * strip_rows);
      for (int64_t column = 0; column < columns; column += slice_columns) {
        const int64_t count = std::min(slice_columns, columns - column), panel = panel_width(count);
        pack_rows(op.b.as<float>() + (start + k) * op.n + first + column, op.n, run, count, depth, panel,
                  b + column * depth + k * panel);
      }
    }
    for (int64_t column = 0; column < columns; column += slice_columns) {
      for (int64_t row = 0; row < rows; row += strip_rows) {
        const float* strip = a + row * depth;
        multiply({.rows = std::min(strip_rows, rows - row),
                  .columns = std::min(slice_columns, columns - column),
                  .depth = depth,
                  .a = strip,
                  .a_stride = strip_rows,
                  .a_transposed = true,
                  .b = b + column * depth,
                  .c = op.y.as<float>() + (first_row + row) * op.n + first + column,
                  .c_stride = op.n,
                  .write = start == 0 ? Product::Write::set : Product::Write::add,
                  .prefetch = {std::as_bytes(std::span(strip + strip_rows * depth, strip_rows * depth))}});
      }
    }
  }
}

#if HWY_TARGET == HWY_AVX2
void multiply_fast(const op::Matmul& op, const Block& block) {
  static_assert(fast::a_floats(strip_rows, fast::most_depth) <= strip_rows * most_depth);
  static_assert(fast::b_floats(fast::most_depth, 1) <= most_depth);
  const auto [first_row, all_rows, first, columns, a, b] = block;
  const int64_t step = fast::block_depth(op.k);
  for (int64_t k = 0; k < op.k; k += step) {
    const int64_t depth = std::min(step, op.k - k);
    fast::pack_b({op.b.as<float>() + k * op.n + first, op.n}, depth, columns, b);
    for (int64_t row = first_row; row < first_row + all_rows; row += fast::most_rows) {
      const int64_t rows = std::min(fast::most_rows, first_row + all_rows - row);
      float* y = op.y.as<float>() + row * op.n + first;
      fast::pack_a({op.a.as<float>() + k * op.m + row, op.m, true}, rows, depth, a);
      fast::multiply(
          {.rows = rows, .columns = columns, .depth = depth, .a = a, .b = b, .c = y, .c_stride = op.n, .add = k > 0});
    }
  }
}
#endif

void outer_products(const op::Matmul& op, void* scratch) {
  const Blocks blocks(op);
  parallel_for(blocks.count, [&](int64_t item) {
    const int64_t row = item / blocks.across * blocks.rows, column = item % blocks.across * blocks.columns;
    float* a = static_cast<float*>(scratch) + thread_index() * blocks.floats_per_thread();
    const Block block{row, std::min(blocks.rows, op.m - row), column, std::min(blocks.columns, op.n - column),
                      a,   a + most_depth * blocks.rows};
#if HWY_TARGET == HWY_AVX2
    if (fast::pays()) return multiply_fast(op, block);
#endif
    multiply_plain(op, block);
  });
}

size_t packed_bytes(const op::Matmul& op) {
  const Blocks blocks(op);
  return std::min<int64_t>(thread_count(), blocks.count) * blocks.floats_per_thread() * sizeof(float);
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

HWY_EXPORT(outer_products);
HWY_EXPORT(packed_bytes);

size_t OuterProducts::scratch_bytes(const op::Matmul& op) { return HWY_DYNAMIC_DISPATCH(packed_bytes)(op); }
void OuterProducts::run(const op::Matmul& op, void* scratch) { HWY_DYNAMIC_DISPATCH(outer_products)(op, scratch); }

}  // namespace tacit::cpu
#endif
