// Soft nearest neighbours, and the losses on their probabilities. The soft assignment is bound by the memory of its
// cosines. The other tensors are small, so latency bounds their kernels.
#include <bit>
#include <numbers>

#include "kernels/cuda/packs.cuh"
#include "kernels/ops/soft_labels.h"

namespace tacit::cuda {
namespace {

__device__ __forceinline__ float floored(float p) { return at_least(p, static_cast<float>(op::least_probability)); }

// ---- A block for each row of cosines ----

// The doubles of op::SoftAssignParams, worked out on the host.
struct VoteConstants {
  float inverse_temperature, to_exponent;  // The second is to the base 2.
  float spread, share;                     // Of a vote: what every class gets, and what its own gets on top.
};

VoteConstants constants_of(const op::SoftAssignParams& votes) {
  return {static_cast<float>(1 / votes.temperature), static_cast<float>(std::numbers::log2e / votes.temperature),
          static_cast<float>(votes.smoothing / static_cast<double>(votes.classes)),
          static_cast<float>(1 - votes.smoothing)};
}

Grid block_per_row(int64_t rows) { return {.blocks = dim3(rows), .shared_bytes = block_reduce_bytes}; }

// Calls visit(first support, place) for each of this thread's packs of the block's row.
template <class Visit>
__device__ __forceinline__ void for_each_pack_of_row(int64_t supports, Visit visit) {
  for (int64_t first = threadIdx.x * pack_size; first < supports; first += block_threads * pack_size) {
    visit(first, place_in_row(blockIdx.x, supports, first));
  }
}

// Fuses the temperature, the softmax, the sums by class and the smoothing. One pass streams the row for its peak. The
// second gathers it from the cache, with `team` neighbouring lanes, a power of two, to each class.
__global__ void soft_assign(op::SoftAssign op, VoteConstants constants, int team) {
  const int64_t row = blockIdx.x, classes = op.votes.classes, own = op.votes.own(row);
  float peak = -INFINITY;
  for_each_pack_of_row(op.votes.supports, [&](int64_t first, Place place) {
    const Float8 cosines = load_pack(op.cosines, place);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      if (i < place.valid && first + i != own) peak = fmaxf(peak, cosines[i]);
    }
  });
  peak = block_reduce(peak, shared_memory<float>(), Larger{});

  const float* cosines = op.cosines.as<float>() + row * op.votes.supports;
  const int32_t *members = op.members.as<int32_t>(), *starts = op.starts.as<int32_t>();
  float* p = op.p.as<float>() + row * classes;
  const int teams = block_threads / team, own_team = threadIdx.x / team, seat = threadIdx.x % team;
  float total = 0;
  for (int64_t first = 0; first < classes; first += teams) {  // Every lane reaches every shuffle.
    const int64_t k = first + own_team;
    float sum = 0;
    if (k < classes) {
      for (int i = starts[k] + seat; i < starts[k + 1]; i += team) {
        const int support = members[i];
        sum += support == own ? 0.F : exp2f((cosines[support] - peak) * constants.to_exponent);
      }
    }
    total += sum;
    for (int mask = team / 2; mask > 0; mask /= 2) sum += shuffle_xor(sum, mask);
    if (k < classes && seat == 0) p[k] = sum;
  }
  const float top_weight = 1 / block_sum(total, shared_memory<float>());

  if (seat != 0) return;
  for (int64_t k = own_team; k < classes; k += teams) p[k] = fmaf(p[k], constants.share * top_weight, constants.spread);
  if (op.saved && threadIdx.x == 0) op.saved.as<float2>()[row] = {peak, top_weight};
}

// Recomputes each weight as it needs it: 8 bytes for each cosine.
__global__ void soft_assign_grad(op::SoftAssignGrad op, VoteConstants constants) {
  const int64_t row = blockIdx.x, classes = op.votes.classes, own = op.votes.own(row);
  const float *dp = op.dp.as<float>() + row * classes, *p = op.p.as<float>() + row * classes;
  float along = 0;
  for (int64_t k = threadIdx.x; k < classes; k += block_threads) along = fmaf(dp[k], p[k] - constants.spread, along);
  along = block_sum(along, shared_memory<float>());

  const float2 saved = op.saved.as<float2>()[row];
  const float peak = saved.x, scale = saved.y * constants.inverse_temperature;
  for_each_pack_of_row(op.votes.supports, [&](int64_t first, Place place) {
    Float8 pack = load_pack(op.cosines, place);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      const int label = i < place.valid ? op.labels.as<int32_t>()[first + i] : 0;
      const float weight = first + i == own ? 0.F : exp2f((pack[i] - peak) * constants.to_exponent);
      pack[i] = weight * fmaf(constants.share, dp[label], -along) * scale;
    }
    store_pack(op.dcosines, place, pack);
  });
}

// ---- A warp for each row of probabilities ----

Grid warp_per_row(int64_t rows) { return thread_per_item(rows * warp_lanes); }

__device__ __forceinline__ int64_t own_row() { return thread_number() / warp_lanes; }

// Calls visit(element) for this lane's elements of the warp's row.
template <class Visit>
__device__ __forceinline__ void along_row(int64_t classes, Visit visit) {
  for (int64_t k = threadIdx.x % warp_lanes; k < classes; k += warp_lanes) visit(own_row() * classes + k);
}

// Fuses the power and the normalisation. Dividing by the row's peak first keeps the sum at 1 or more.
__global__ void sharpen(op::Sharpen op, float exponent) {
  if (own_row() >= op.rows) return;
  const float* p = op.p.as<float>();
  float* q = op.q.as<float>();
  float peak = 0, total = 0;
  along_row(op.classes, [&](int64_t i) { peak = fmaxf(peak, p[i]); });
  peak = floored(warp_reduce(peak, Larger{}));
  along_row(op.classes, [&](int64_t i) { total += q[i] = exp2f(exponent * log2f(floored(p[i]) / peak)); });
  total = warp_sum(total);
  along_row(op.classes, [&](int64_t i) { q[i] /= total; });
}

__global__ void sharpen_grad(op::SharpenGrad op, float exponent) {
  if (own_row() >= op.rows) return;
  const float *q = op.q.as<float>(), *dq = op.dq.as<float>(), *p = op.p.as<float>();
  float along = 0;
  along_row(op.classes, [&](int64_t i) { along = fmaf(q[i], dq[i], along); });
  along = warp_sum(along);
  along_row(op.classes, [&](int64_t i) { op.dp.as<float>()[i] = exponent * q[i] / floored(p[i]) * (dq[i] - along); });
}

__global__ void cross_entropy(op::CrossEntropy op) {
  if (own_row() >= op.rows) return;
  float loss = 0;
  along_row(op.classes, [&](int64_t i) { loss -= op.targets.as<float>()[i] * logf(floored(op.p.as<float>()[i])); });
  loss = warp_sum(loss);
  if (threadIdx.x % warp_lanes == 0) op.loss.as<float>()[own_row()] = loss;
}

// ---- A thread for each probability ----

__global__ void cross_entropy_grad(op::CrossEntropyGrad op) {
  const int64_t i = thread_number();
  if (i >= op.rows * op.classes) return;
  op.dp.as<float>()[i] =
      -op.dloss.as<float>()[i / op.classes] * op.targets.as<float>()[i] / floored(op.p.as<float>()[i]);
}

// ln(m / prior) for one class.
template <class Op>
__device__ __forceinline__ float log_ratio(const Op& op, int64_t k) {
  const float mean = floored(op.totals.template as<float>()[k] / static_cast<float>(op.all_rows));
  return logf(op.prior ? mean / op.prior.template as<float>()[k] : mean);
}

// One block. Fuses the mean, the prior, the logarithm and the sum.
__global__ void me_max(op::MeMax op) {
  float sum = 0;
  for (int64_t k = threadIdx.x; k < op.classes; k += block_threads) sum += op.totals.as<float>()[k] * log_ratio(op, k);
  sum = block_sum(sum, shared_memory<float>());
  if (threadIdx.x == 0) *op.y.as<float>() = sum / static_cast<float>(op.all_rows);
}

// Fuses the slope with its broadcast to all rows.
__global__ void me_max_grad(op::MeMaxGrad op) {
  const int64_t i = thread_number();
  if (i >= op.rows * op.classes) return;
  op.dp.as<float>()[i] = *op.dy.as<float>() / static_cast<float>(op.rows) * (log_ratio(op, i % op.classes) + 1);
}

}  // namespace

void run(const op::SoftAssign& op, const Launch& launch) {
  const auto team = std::bit_floor<uint64_t>(std::clamp<int64_t>(block_threads / op.votes.classes, 1, warp_lanes));
  launch_kernel(soft_assign, block_per_row(op.votes.rows), launch, op, constants_of(op.votes), static_cast<int>(team));
}

void run(const op::SoftAssignGrad& op, const Launch& launch) {
  launch_kernel(soft_assign_grad, block_per_row(op.votes.rows), launch, op, constants_of(op.votes));
}

void run(const op::Sharpen& op, const Launch& launch) {
  launch_kernel(sharpen, warp_per_row(op.rows), launch, op, static_cast<float>(1 / op.temperature));
}

void run(const op::SharpenGrad& op, const Launch& launch) {
  launch_kernel(sharpen_grad, warp_per_row(op.rows), launch, op, static_cast<float>(1 / op.temperature));
}

void run(const op::CrossEntropy& op, const Launch& launch) {
  launch_kernel(cross_entropy, warp_per_row(op.rows), launch, op);
}

void run(const op::CrossEntropyGrad& op, const Launch& launch) {
  launch_kernel(cross_entropy_grad, thread_per_item(op.rows * op.classes), launch, op);
}

void run(const op::MeMax& op, const Launch& launch) { launch_kernel(me_max, block_per_row(1), launch, op); }

void run(const op::MeMaxGrad& op, const Launch& launch) {
  launch_kernel(me_max_grad, thread_per_item(op.rows * op.classes), launch, op);
}

}  // namespace tacit::cuda
