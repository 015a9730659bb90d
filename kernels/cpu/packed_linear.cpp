// A linear layer on many rows, fused with its bias and GELU. Bound by the multipliers. It uses the fast product where
// that pays, and each product has its own layout of the weights.
#include "kernels/ops/packed_linear.h"

#include "kernels/cpu/fast_product.h"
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

void pack_plain(const op::PackWeights& op) {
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

// Where the sums go: they are kept beside y only if the backward pass reads them.
float* product_of(const op::PackedLinear& op) { return op.product ? op.product.as<float>() : op.y.as<float>(); }

void finish_block(const op::PackedLinear& op, int64_t row, int64_t rows, int64_t column, int64_t columns) {
  if (!op.gelu && !op.bias) return;
  const int64_t start = row * op.outputs + column;
  const float* bias = op.bias ? op.bias.as<float>() + column : nullptr;
  (op.gelu ? finish<true> : finish<false>)(product_of(op) + start, bias, op.y.as<float>() + start, rows, columns,
                                           op.outputs);
}

// A block of the weights stays in L2 while strips of rows pass it, and each strip is finished while it is in L1.
void multiply_rows(const op::PackedLinear& op, const Block& block, int64_t begin, int64_t end) {
  for (int64_t row = begin; row < end; row += strip_rows) {
    const int64_t rows = std::min(strip_rows, end - row), start = row * op.outputs + block.column;
    const int64_t next_rows = block.depth == op.inputs ? std::min(strip_rows, op.rows - row - rows) : 0;
    const float* x = op.x.as<float>() + row * op.inputs;
    multiply({.rows = rows,
              .columns = block.columns,
              .depth = block.depth,
              .a = x + block.k,
              .a_stride = op.inputs,
              .b = op.packed.as<float>() + block.offset,
              .c = product_of(op) + start,
              .c_stride = op.outputs,
              .write = block.k == 0 ? Product::Write::set : Product::Write::add,
              .prefetch = {std::as_bytes(std::span(x + rows * op.inputs, next_rows * op.inputs))}});
    if (block.k + block.depth == op.inputs) finish_block(op, row, rows, block.column, block.columns);
  }
}

// The most rows in an item, what they are a multiple of, and its columns when the rows are few.
struct Item {
  int64_t most_rows, strip_rows, columns;
};

// Threads share out the rows, and the columns too if the rows are few. Calls work(rows' begin, end, columns' likewise).
template <class Work>
void share_out(const op::PackedLinear& op, const Item& size, const Work& work) {
  const int64_t threads = thread_count();
  const bool few = op.rows < threads * size.most_rows;
  const int64_t strips = ceil_div(op.rows, size.strip_rows), columns = few ? size.columns : op.outputs;
  const int64_t across = ceil_div(op.outputs, columns), least = ceil_div(op.rows, size.most_rows);
  const int64_t parts =
      std::min(strips, few ? std::max(least, ceil_div(4 * threads, across)) : round_up(least, threads));
  const auto start_of = [&](int64_t part) { return std::min(op.rows, strips * part / parts * size.strip_rows); };
  parallel_for(parts * across, [&](int64_t item) {
    const int64_t part = item / across, column = item % across * columns;
    work(start_of(part), start_of(part + 1), column, std::min(op.outputs, column + columns));
  });
}

#if HWY_TARGET == HWY_AVX2
// For the fast product, the packed weights are blocks of inputs, and each block is one B.
void pack_fast(const op::PackWeights& op) {
  const int64_t step = fast::block_depth(op.inputs);
  parallel_runs(op.outputs, 2 * slice_columns, [&](int64_t begin, int64_t end) {
    float* block = op.packed.as<float>();
    for (int64_t k = 0; k < op.inputs; k += step, block += fast::b_floats(step, op.outputs)) {
      const int64_t depth = std::min(step, op.inputs - k), stride = op.transposed ? op.inputs : op.outputs;
      const float* w = op.w.as<float>() + (op.transposed ? begin * stride + k : k * stride + begin);
      fast::pack_b({w, stride, op.transposed}, depth, end - begin, block + fast::b_floats(depth, begin));
    }
  });
}

// The rows stay packed in L2 while the weights pass them, and each slice of the result is finished while it is there.
void multiply_fast(const op::PackedLinear& op, int64_t row, int64_t rows, int64_t begin, int64_t end, float* a) {
  const int64_t step = fast::block_depth(op.inputs);
  const float* block = op.packed.as<float>();
  for (int64_t k = 0; k < op.inputs; k += step, block += fast::b_floats(step, op.outputs)) {
    const int64_t depth = std::min(step, op.inputs - k);
    fast::pack_a({op.x.as<float>() + row * op.inputs + k, op.inputs}, rows, depth, a);
    for (int64_t column = begin; column < end; column += slice_columns) {
      const int64_t columns = std::min(slice_columns, end - column);
      fast::multiply({.rows = rows,
                      .columns = columns,
                      .depth = depth,
                      .a = a,
                      .b = block + fast::b_floats(depth, column),
                      .c = product_of(op) + row * op.outputs + column,
                      .c_stride = op.outputs,
                      .add = k > 0});
      if (k + depth == op.inputs) finish_block(op, row, rows, column, columns);
    }
  }
}
#endif

void pack_weights(const op::PackWeights& op, void* /*scratch*/) {
#if HWY_TARGET == HWY_AVX2
  if (fast::pays()) return pack_fast(op);
#endif
  pack_plain(op);
}

int64_t packed_rows_floats([[maybe_unused]] const op::PackedLinear& op) {
#if HWY_TARGET == HWY_AVX2
  if (fast::pays()) return fast::a_floats(std::min(op.rows, fast::most_rows), fast::block_depth(op.inputs));
#endif
  return 0;
}

void packed_linear(const op::PackedLinear& op, [[maybe_unused]] void* scratch) {
#if HWY_TARGET == HWY_AVX2
  if (fast::pays()) {
    return share_out(op, {fast::most_rows, fast::strip_rows, 2 * slice_columns},
                     [&](int64_t first, int64_t last, int64_t begin, int64_t end) {
                       float* a = static_cast<float*>(scratch) + thread_index() * packed_rows_floats(op);
                       multiply_fast(op, first, last - first, begin, end, a);
                     });
  }
#endif
  share_out(op, {most_item_rows, strip_rows, slice_columns},
            [&](int64_t first, int64_t last, int64_t begin, int64_t end) {
              for_each_block(op.inputs, begin, end, [&](const Block& block) { multiply_rows(op, block, first, last); });
            });
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

TACIT_DISPATCH(PackWeights, pack_weights)
TACIT_DISPATCH(PackedLinear, packed_linear)
HWY_EXPORT(packed_rows_floats);

size_t scratch_bytes(const op::PackedLinear& op) {
  return thread_count() * HWY_DYNAMIC_DISPATCH(packed_rows_floats)(op) * sizeof(float);
}

}  // namespace tacit::cpu
#endif
