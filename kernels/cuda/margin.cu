// Cross-entropy with a margin. A block takes one run of one row and touches each product once, so memory bounds the
// kernels: 4 bytes a product forwards, and 6 or 8 backwards.
#include <numbers>

#include "kernels/cuda/packs.cuh"
#include "kernels/ops/margin.h"
#include "kernels/ops/margin_row.h"

namespace tacit::cuda {
namespace {

// The grid is [rows, runs].
Grid block_per_run(const op::ClassColumns& columns) {
  return {.blocks = dim3(columns.rows, columns.runs()), .shared_bytes = block_reduce_bytes};
}

// Calls use(first column, place, products) for each of this thread's packs of the block's run, two loads at a time.
template <class Use>
__device__ __forceinline__ void for_each_pack_of_run(const op::ClassColumns& columns, const In& products, Use use) {
  const int64_t begin = blockIdx.y * op::ClassColumns::run;
  const auto place = [&](int64_t column) { return place_in_row(blockIdx.x, columns.width, column); };
  const auto load = [&](int64_t column) {
    return is_whole(place(column)) ? Packed<float>::load(products, place(column))
                                   : Ragged::load(products, place(column));
  };
  for_each_batched<Packed<float>::batch, int64_t>(
      begin + threadIdx.x * pack_size, block_threads * pack_size,
      std::min(columns.width, begin + op::ClassColumns::run), load,
      [&](int64_t column, const Float8& pack) { use(column, place(column), pack); });
}

// An online softmax: each thread rescales its sum whenever a pack raises its peak. `to_exponent` is to the base 2.
__global__ void margin_sums(op::MarginSums op, float to_exponent) {
  const int64_t row = blockIdx.x, own = op.labels.as<int32_t>()[row] - op.columns.first;
  float peak = op::RunSums<float>::no_peak, sum = 0;
  for_each_pack_of_run(op.columns, op.products, [&](int64_t column, Place /*place*/, Float8 pack) {
    const float old_peak = peak;
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      if (column + i >= op.columns.classes || column + i == own) pack[i] = -INFINITY;
      peak = fmaxf(peak, pack[i]);
    }
    sum *= exp2f((old_peak - peak) * to_exponent);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) sum += exp2f((pack[i] - peak) * to_exponent);
  });
  const float block_peak = block_reduce(peak, shared_memory<float>(), Larger{});
  sum = block_sum(sum * exp2f((peak - block_peak) * to_exponent), shared_memory<float>());

  if (threadIdx.x != 0) return;
  const bool has_own = own >= 0 && own < op.columns.classes && own / op::ClassColumns::run == blockIdx.y;
  op.sums.as<op::RunSums<float>>()[blockIdx.y * op.columns.rows + row] = {
      block_peak, sum, has_own ? op.products.as<float>()[row * op.columns.width + own] : 0};
}

// A thread for each row. Bound by latency.
__global__ void margin_loss(op::MarginLoss op, MarginRow finish) {
  if (thread_number() >= op.rows) return;
  finish(op, thread_number());
}

// Fuses the softmax, the margin's slope and the rounding to the type of the products that follow.
__global__ void margin_grad(op::MarginGrad op, float to_exponent) {
  const int64_t row = blockIdx.x, own = op.labels.as<int32_t>()[row] - op.columns.first;
  const auto slopes = op.slopes.as<op::RowSlopes<float>>()[row];
  const float dloss = op.dloss.as<float>()[row];
  for_each_pack_of_run(op.columns, op.products, [&](int64_t column, Place place, Float8 pack) {
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      const float slope = column + i == own ? slopes.own : slopes.factor * exp2f((pack[i] - slopes.peak) * to_exponent);
      pack[i] = column + i < op.columns.classes ? dloss * slope : 0.F;
    }
    store_pack(op.dproducts, place, pack);
  });
}

}  // namespace

void run(const op::MarginSums& op, const Launch& launch) {
  launch_kernel(margin_sums, block_per_run(op.columns), launch, op, static_cast<float>(op.scale * std::numbers::log2e));
}

void run(const op::MarginLoss& op, const Launch& launch) {
  launch_kernel(margin_loss, thread_per_item(op.rows), launch, op, MarginRow(op.margin));
}

void run(const op::MarginGrad& op, const Launch& launch) {
  launch_kernel(margin_grad, block_per_run(op.columns), launch, op, static_cast<float>(op.scale * std::numbers::log2e));
}

}  // namespace tacit::cuda
