// How kernels with a sum for each channel share out a tensor of [rows, channels].
#pragma once

#include "kernels/cpu/threads.h"
#include "kernels/ops/plain.h"

namespace tacit::cpu {

// Rows in an item. Each item has partial sums of its own, so the totals do not depend on the number of threads.
inline int64_t item_rows(int64_t channels) { return round_up(ceil_div(item_elements, channels), 64); }

// The scratch of `sum_by_channel`.
template <class Op>
size_t channel_sums_bytes(const Op& op, int64_t vectors) {
  return ceil_div(op.rows, item_rows(op.channels)) * vectors * op.channels * sizeof(float);
}

// Calls work(begin, end, sums) for each item's rows, and adds up the sums, [vectors, channels], that it writes.
template <class Op, class Work>
void sum_by_channel(const Op& op, int64_t vectors, void* scratch, const Out& totals, const Work& work) {
  const int64_t length = item_rows(op.channels), width = vectors * op.channels;
  parallel_runs(op.rows, length, [&](int64_t begin, int64_t end) {
    work(begin, end, static_cast<float*>(scratch) + begin / length * width);
  });
  run(op::Reduce{op::Reduce::Kind::sum, 1, ceil_div(op.rows, length), width, {{scratch, DType::f32}}, totals}, nullptr);
}

}  // namespace tacit::cpu
