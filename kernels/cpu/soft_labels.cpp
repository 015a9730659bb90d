// Soft nearest neighbours and the losses on their probabilities. A thread takes whole rows, which stay in its cache
// between passes, so exponentials, logarithms and gathers bound these kernels.
#include "kernels/ops/soft_labels.h"

#include <numbers>

#include "kernels/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/soft_labels.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.h"
#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

// Keeps a NaN.
HWY_INLINE Vec floored(Vec p) {
  const Vec least = splat(op::least_probability);
  return hn::IfThenElse(p < least, least, p);
}

// table[index[i]] in the first lanes, and table[0] in the rest.
HWY_INLINE Vec gather(const float* table, const int32_t* index, Whole /*count*/ = {}) {
  return hn::GatherIndex(floats, table, hn::LoadU(integers, index));
}

HWY_INLINE Vec gather(const float* table, const int32_t* index, int64_t count) {
  int32_t padded[lanes] = {};
  std::copy_n(index, count, padded);
  return gather(table, padded);
}

// The ragged end is read as zeros, which count.
Vec peak_of(const float* row, int64_t width) {
  Vec peak = splat(-infinity);
  for_each_vector(0, width, [&](int64_t i, auto n) { peak = hn::Max(peak, load(row + i, n)); });
  return hn::MaxOfLanes(floats, peak);
}

// Fuses the temperature, the softmax, the sums by class and the smoothing. `weights` holds a row in whole vectors.
void soft_assign_row(const op::SoftAssign& op, int64_t row, float* weights) {
  const op::SoftAssignParams& votes = op.votes;
  const int64_t padded = round_up(votes.supports, lanes);
  std::copy_n(op.cosines.as<float>() + row * votes.supports, votes.supports, weights);
  std::fill(weights + votes.supports, weights + padded, -infinity);
  if (votes.own(row) >= 0) weights[votes.own(row)] = -infinity;

  const Vec peak = peak_of(weights, padded), to_exponent = splat(std::numbers::log2e / votes.temperature);
  Vec total = zeros();
  for (int64_t j = 0; j < padded; j += lanes) {
    const Vec weight = falling_exp2((load(weights + j) - peak) * to_exponent);
    store(weight, weights + j);
    total = total + weight;
  }
  const float top_weight = 1 / sum_of_lanes(total);
  const auto spread = static_cast<float>(votes.smoothing / votes.classes);
  const auto share = static_cast<float>((1 - votes.smoothing) * top_weight);

  const int32_t *members = op.members.as<int32_t>(), *starts = op.starts.as<int32_t>();
  for (int64_t k = 0; k < votes.classes; ++k) {
    int64_t i = starts[k];
    Vec sums = zeros();
    for (; i + lanes <= starts[k + 1]; i += lanes) sums = sums + gather(weights, members + i);
    float sum = i > starts[k] ? sum_of_lanes(sums) : 0;
    for (; i < starts[k + 1]; ++i) sum += weights[members[i]];
    op.p.as<float>()[row * votes.classes + k] = spread + share * sum;
  }
  if (!op.saved) return;
  op.saved.as<float>()[2 * row] = hn::GetLane(peak);
  op.saved.as<float>()[2 * row + 1] = top_weight;
}

void soft_assign(const op::SoftAssign& op, void* scratch) {
  parallel_rows(op.votes.rows, op.votes.supports, [&](int64_t row) {
    soft_assign_row(op, row, static_cast<float*>(scratch) + thread_index() * round_up(op.votes.supports, 16));
  });
}

// Recomputes each weight as it needs it.
void soft_assign_grad(const op::SoftAssignGrad& op, void* /*scratch*/) {
  const op::SoftAssignParams& votes = op.votes;
  parallel_rows(votes.rows, votes.supports, [&](int64_t row) {
    const float *dp = op.dp.as<float>() + row * votes.classes, *p = op.p.as<float>() + row * votes.classes;
    const float *cosines = op.cosines.as<float>() + row * votes.supports, *saved = op.saved.as<float>() + 2 * row;
    const int32_t* labels = op.labels.as<int32_t>();
    float* dcosines = op.dcosines.as<float>() + row * votes.supports;
    const Vec spread = splat(votes.smoothing / votes.classes), share = splat(1 - votes.smoothing);
    const Vec along =
        splat(sum_along(votes.classes, [=](int64_t k, auto n) { return load(dp + k, n) * (load(p + k, n) - spread); }));
    const Vec peak = splat(saved[0]), scale = splat(saved[1] / votes.temperature);
    const Vec to_exponent = splat(std::numbers::log2e / votes.temperature);
    for_each_vector(0, votes.supports, [=](int64_t j, auto n) {
      const Vec weight = falling_exp2((load(cosines + j, n) - peak) * to_exponent);
      store(weight * hn::MulSub(share, gather(dp, labels + j, n), along) * scale, dcosines + j, n);
    });
    if (votes.own(row) >= 0) dcosines[votes.own(row)] = 0;
  });
}

// Fuses the power and the normalisation. Dividing by the row's peak first keeps the sum at 1 or more.
void sharpen(const op::Sharpen& op, void* /*scratch*/) {
  parallel_rows(op.rows, op.classes, [&](int64_t row) {
    const float* p = op.p.as<float>() + row * op.classes;
    float* q = op.q.as<float>() + row * op.classes;
    const Vec peak = floored(peak_of(p, op.classes)), to_exponent = splat(std::numbers::log2e / op.temperature);
    const Vec total = splat(sum_along(op.classes, [=](int64_t k, auto n) {
      const Vec power = falling_exp2(logarithm(floored(load(p + k, n)) / peak) * to_exponent);
      store(power, q + k, n);
      return power;
    }));
    for_each_vector(0, op.classes, [=](int64_t k, auto n) { store(load(q + k, n) / total, q + k, n); });
  });
}

void sharpen_grad(const op::SharpenGrad& op, void* /*scratch*/) {
  parallel_rows(op.rows, op.classes, [&](int64_t row) {
    const int64_t start = row * op.classes;
    const float *q = op.q.as<float>() + start, *dq = op.dq.as<float>() + start, *p = op.p.as<float>() + start;
    const Vec along = splat(sum_along(op.classes, [=](int64_t k, auto n) { return load(q + k, n) * load(dq + k, n); }));
    for_each_vector(0, op.classes, [&](int64_t k, auto n) {
      const Vec slope = load(q + k, n) / (floored(load(p + k, n)) * splat(op.temperature));
      store(slope * (load(dq + k, n) - along), op.dp.as<float>() + start + k, n);
    });
  });
}

void cross_entropy(const op::CrossEntropy& op, void* /*scratch*/) {
  parallel_rows(op.rows, op.classes, [&](int64_t row) {
    const float *p = op.p.as<float>() + row * op.classes, *targets = op.targets.as<float>() + row * op.classes;
    op.loss.as<float>()[row] = -sum_along(
        op.classes, [=](int64_t k, auto n) { return load(targets + k, n) * logarithm(floored(load(p + k, n))); });
  });
}

void cross_entropy_grad(const op::CrossEntropyGrad& op, void* /*scratch*/) {
  parallel_rows(op.rows, op.classes, [&](int64_t row) {
    const Vec weight = splat(-op.dloss.as<float>()[row]);
    for_each_vector(row * op.classes, (row + 1) * op.classes, [&](int64_t i, auto n) {
      const Vec targets = load(op.targets.as<float>() + i, n);
      store(weight * targets / floored(load(op.p.as<float>() + i, n)), op.dp.as<float>() + i, n);
    });
  });
}

// ln(m / prior) for a vector of classes.
template <class Op, class Count>
HWY_INLINE Vec log_ratio(const Op& op, int64_t k, Count n) {
  const Vec mean = floored(load(op.totals.template as<float>() + k, n) / splat(op.all_rows));
  return logarithm(op.prior ? mean / load(op.prior.template as<float>() + k, n) : mean);
}

void me_max(const op::MeMax& op, void* /*scratch*/) {
  const auto term = [&](int64_t k, auto n) { return load(op.totals.as<float>() + k, n) * log_ratio(op, k, n); };
  *op.y.as<float>() = sum_along(op.classes, term) / op.all_rows;
}

// Works out the first row, and copies it.
void me_max_grad(const op::MeMaxGrad& op, void* /*scratch*/) {
  float* dp = op.dp.as<float>();
  const Vec weight = splat(*op.dy.as<float>() / op.rows);
  for_each_vector(0, op.classes,
                  [&](int64_t k, auto n) { store(hn::MulAdd(log_ratio(op, k, n), weight, weight), dp + k, n); });
  parallel_rows(op.rows - 1, op.classes,
                [&](int64_t row) { std::copy_n(dp, op.classes, dp + (row + 1) * op.classes); });
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

TACIT_DISPATCH(SoftAssign, soft_assign)
TACIT_DISPATCH(SoftAssignGrad, soft_assign_grad)
TACIT_DISPATCH(Sharpen, sharpen)
TACIT_DISPATCH(SharpenGrad, sharpen_grad)
TACIT_DISPATCH(CrossEntropy, cross_entropy)
TACIT_DISPATCH(CrossEntropyGrad, cross_entropy_grad)
TACIT_DISPATCH(MeMax, me_max)
TACIT_DISPATCH(MeMaxGrad, me_max_grad)

size_t scratch_bytes(const op::SoftAssign& op) {
  return thread_count() * round_up(op.votes.supports, 16) * sizeof(float);
}

}  // namespace tacit::cpu
#endif
