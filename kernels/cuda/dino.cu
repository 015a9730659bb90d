// DINO's loss in one launch. It fuses the centring, both temperatures and softmaxes, every pair's cross-entropy and the
// gradient. The student's logits bound it, at 12 bytes each: an image's blocks are neighbours, and so find the
// teacher's two rows and the centre in L2.
#include "kernels/ops/dino.h"

#include <numbers>

#include "kernels/cuda/packs.cuh"

namespace tacit::cuda {
namespace {

constexpr int dino_targets = op::DinoLoss::teacher_views;

// The normaliser of a softmax, gathered in one pass. Its logits are exponents to the base 2.
struct RunningSoftmax {
  float peak = -INFINITY, total = 0;

  __device__ __forceinline__ void add(const Float8& logits, int valid) {
    const float before = peak;
#pragma unroll
    for (int i = 0; i < pack_size; ++i) peak = i < valid ? fmaxf(peak, logits[i]) : peak;
    total *= exp2f(before - peak);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) total += i < valid ? exp2f(logits[i] - peak) : 0.F;
  }

  // All threads take part. One that had no logits has a total of 0.
  __device__ __forceinline__ void join_block() {
    const float own = peak;
    peak = block_reduce(peak, shared_memory<float>(), Larger{});
    total = log2f(block_sum(total * exp2f(own - peak), shared_memory<float>()));
  }

  // After the join, which leaves the logarithm in `total`.
  __device__ __forceinline__ float log2_probability(float logit) const { return logit - peak - total; }
};

// A block for each view of each image. The first pass finds the three normalisers, and the second uses them.
__global__ void dino_loss(op::DinoLoss op, float inverse_temperature) {
  const int64_t image = blockIdx.x / op.views, view = blockIdx.x % op.views, row = view * op.images + image;
  const float student_scale = std::numbers::log2e_v<float> * inverse_temperature;
  const float teacher_scale = std::numbers::log2e_v<float> / *op.teacher_temperature.as<float>();
  const auto student_logits = [&](Place place) {
    Float8 logits = load_pack(op.student, place);
    logits *= student_scale;
    return logits;
  };
  const auto teacher_logits = [&](Place place, const Float8& centre) {
    Float8 logits = load_pack(op.teacher, place);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) logits[i] = (logits[i] - centre[i]) * teacher_scale;
    return logits;
  };

  RunningSoftmax student, teacher[dino_targets];
  for (int64_t k = threadIdx.x * pack_size; k < op.prototypes; k += block_threads * pack_size) {
    const Place place = place_in_row(row, op.prototypes, k);
    const Float8 centre = load_pack(op.centre, place_in_row(0, op.prototypes, k));
    student.add(student_logits(place), place.valid);
#pragma unroll
    for (int a = 0; a < dino_targets; ++a) {
      if (a == view) continue;
      teacher[a].add(teacher_logits(place_in_row(a * op.images + image, op.prototypes, k), centre), place.valid);
    }
  }
  student.join_block();
#pragma unroll
  for (int a = 0; a < dino_targets; ++a) {
    if (a != view) teacher[a].join_block();
  }

  float loss = 0;
  for (int64_t k = threadIdx.x * pack_size; k < op.prototypes; k += block_threads * pack_size) {
    const Place place = place_in_row(row, op.prototypes, k);
    const Float8 centre = load_pack(op.centre, place_in_row(0, op.prototypes, k));
    Float8 target{};
#pragma unroll
    for (int a = 0; a < dino_targets; ++a) {
      if (a == view) continue;
      const Place of_teacher = place_in_row(a * op.images + image, op.prototypes, k);
      Float8 p = teacher_logits(of_teacher, centre);
#pragma unroll
      for (int i = 0; i < pack_size; ++i) p[i] = exp2f(teacher[a].log2_probability(p[i]));
      if (view < dino_targets) store_pack(op.targets, of_teacher, p);  // By the other large view's block alone.
      target += p;
    }
    Float8 pack = student_logits(place);
    const float pairs = view < dino_targets ? 1 : 2;
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      const float log_q = student.log2_probability(pack[i]);
      loss -= i < place.valid ? target[i] * log_q : 0.F;
      pack[i] = fmaf(pairs, exp2f(log_q), -target[i]) * inverse_temperature;
    }
    store_pack(op.dstudent, place, pack);
  }
  loss = block_sum(loss, shared_memory<float>());
  if (threadIdx.x == 0) op.loss.as<float>()[row] = loss * std::numbers::ln2_v<float>;
}

}  // namespace

void run(const op::DinoLoss& op, const Launch& launch) {
  launch_kernel(dino_loss, {.blocks = dim3(op.views * op.images), .shared_bytes = block_reduce_bytes}, launch, op,
                static_cast<float>(1 / op.student_temperature));
}

}  // namespace tacit::cuda
