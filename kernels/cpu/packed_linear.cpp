// A linear layer on many rows, fused with its bias and GELU. Bound by the multipliers. A block of the packed weights
// stays in L2 while strips of rows pass it, and each strip of the result is finished while it is in L1.
#include "kernels/ops/packed_linear.h"

#include "kernels/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/packed_linear.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gelu-inl.h"
#include "kernels/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t most_depth = 768, slice_columns = 12 * lanes, strip_rows = 6, most_item_rows = 240;

// The packed weights are slices of columns, each slice blocks of inputs, and each block the B of a Product.
struct Block {
  int64_t column, columns, k, depth, offset;
};

template <class Visit>
HWY_INLINE void for_each_block(int64_t inputs, int64_t column, int64_t end, const Visit& visit) {
  const int64_t depth = ceil_div(inputs, ceil_div(inputs, most_depth));
  for (; column < end; column += slice_columns) {
    const int64_t columns = std::min(slice_columns, end - column);
    for (int64_t k = 0; k < inputs; k += depth) {
      visit(Block{column, columns, k, std::min(depth, inputs - k), column * inputs + k * columns});
    }
  }
}

void pack_weights(const op::PackWeights& op, void* /*scratch*/) {
  parallel_runs(op.outputs, slice_columns, [&](int64_t begin, int64_t end) {
    for_each_block(op.inputs, begin, end, [&](const Block& block) {
      const int64_t width = panel_width(block.columns);
      const float* w = op.w.as<float>();
      float* to = op.packed.as<float>() + block.offset;
      if (op.transposed) {
        for (int64_t c = 0; c < block.columns; c += width) {
          transpose(w + (block.column + c) * op.inputs + block.k, op.inputs, width, block.depth, to + c * block.depth,
                    width);
        }
        return;
      }
      for (int64_t k = 0; k < block.depth; ++k) {
        const float* row = w + (block.k + k) * op.outputs + block.column;
        for (int64_t c = 0; c < block.columns; c += width) {
          for (int64_t i = 0; i < width; i += lanes) store(load(row + c + i), to + c * block.depth + k * width + i);
        }
      }
    });
  });
}

// y = product + bias, or the GELU of that. They may be the same memory.
template <bool Gelu>
void finish(const float* product, const float* bias, float* y, int64_t rows, int64_t columns, int64_t stride) {
  for (int64_t start = 0; start < rows * stride; start += stride) {
    for (int64_t c = 0; c < columns; c += lanes) {
      const Vec z = bias ? load(product + start + c) + load(bias + c) : load(product + start + c);
      store(Gelu ? gelu(z) : z, y + start + c);
    }
  }
}

void multiply_rows(const op::PackedLinear& op, const Block& block, int64_t begin, int64_t end) {
  const float* bias = op.bias ? op.bias.as<float>() + block.column : nullptr;
  for (int64_t row = begin; row < end; row += strip_rows) {
    const int64_t rows = std::min(strip_rows, end - row), start = row * op.outputs + block.column;
    const int64_t next_rows = block.depth == op.inputs ? std::min(strip_rows, op.rows - row - rows) : 0;
    const float* x = op.x.as<float>() + row * op.inputs;
    float *y = op.y.as<float>() + start, *product = op.product ? op.product.as<float>() + start : y;
    multiply({.rows = rows,
              .columns = block.columns,
              .depth = block.depth,
              .a = x + block.k,
              .a_stride = op.inputs,
              .b = op.packed.as<float>() + block.offset,
              .c = product,
              .c_stride = op.outputs,
              .write = block.k == 0 ? Product::Write::set : Product::Write::add,
              .prefetch = {std::as_bytes(std::span(x + rows * op.inputs, next_rows * op.inputs))}});
    if (block.k + block.depth < op.inputs || (!op.gelu && !bias)) continue;
    (op.gelu ? finish<true> : finish<false>)(product, bias, y, rows, block.columns, op.outputs);
  }
}

// Threads share out the rows, and the slices too if the rows are few.
void packed_linear(const op::PackedLinear& op, void* /*scratch*/) {
  const int64_t threads = thread_count();
  const bool few = op.rows < threads * most_item_rows;
  const int64_t strips = ceil_div(op.rows, strip_rows), columns = few ? slice_columns : op.outputs;
  const int64_t across = ceil_div(op.outputs, columns), least = ceil_div(op.rows, most_item_rows);
  const int64_t parts =
      std::min(strips, few ? std::max(least, ceil_div(4 * threads, across)) : round_up(least, threads));
  const auto start_of = [&](int64_t part) { return std::min(op.rows, strips * part / parts * strip_rows); };
  parallel_for(parts * across, [&](int64_t item) {
    const int64_t part = item / across, column = item % across * columns;
    for_each_block(op.inputs, column, std::min(op.outputs, column + columns),
                   [&](const Block& block) { multiply_rows(op, block, start_of(part), start_of(part + 1)); });
  });
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

TACIT_DISPATCH(PackWeights, pack_weights)
TACIT_DISPATCH(PackedLinear, packed_linear)

}  // namespace tacit::cpu
#endif
