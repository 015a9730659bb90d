// DINO's loss. It fuses the centring, both temperatures and softmaxes, every pair's cross-entropy and the gradient.
// A thread takes whole rows, which stay in its cache between passes, so the exponentials bound it.
#include "kernels/ops/dino.h"

#include <cmath>
#include <numbers>

#include "kernels/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dino.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.h"
#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

// The largest of logit(k, count) over a row's vectors, in every lane.
template <class Logit>
HWY_INLINE Vec largest_logit(int64_t width, const Logit& logit) {
  Vec peak = splat(-infinity);
  for_each_vector(0, width, [&](int64_t k, auto n) {
    peak = hn::IfThenElse(hn::FirstN(floats, n), hn::Max(peak, logit(k, n)), peak);
  });
  return hn::MaxOfLanes(floats, peak);
}

void dino_target(const op::DinoLoss& op, int64_t row) {
  const float *teacher = op.teacher.as<float>() + row * op.prototypes, *centre = op.centre.as<float>();
  float* p = op.targets.as<float>() + row * op.prototypes;
  const auto centred = [=](int64_t k, auto n) { return load(teacher + k, n) - load(centre + k, n); };
  const Vec peak = largest_logit(op.prototypes, centred);
  const Vec to_exponent = splat(std::numbers::log2e / *op.teacher_temperature.as<float>());
  const Vec share = splat(1 / sum_along(op.prototypes, [=](int64_t k, auto n) {
                            const Vec weight = falling_exp2((centred(k, n) - peak) * to_exponent);
                            store(weight, p + k, n);
                            return weight;
                          }));
  for_each_vector(0, op.prototypes, [=](int64_t k, auto n) { store(load(p + k, n) * share, p + k, n); });
}

// A large view has one target, the other's. A small view has both.
void dino_student_row(const op::DinoLoss& op, int64_t row) {
  const int64_t view = row / op.images, width = op.prototypes;
  const float* student = op.student.as<float>() + row * width;
  const auto target_of = [&](int64_t a) { return op.targets.as<float>() + (a * op.images + row % op.images) * width; };
  const float *first = target_of(view == 0 ? 1 : 0), *second = target_of(view == 1 ? 0 : 1);
  const float pairs = first == second ? 1 : 2;
  const auto target = [=](int64_t k, auto n) { return (load(first + k, n) + load(second + k, n)) * splat(pairs / 2); };
  const auto inverse_temperature = static_cast<float>(1 / op.student_temperature);
  const Vec peak = largest_logit(width, [=](int64_t k, auto n) { return load(student + k, n); });
  const Vec to_exponent = splat(std::numbers::log2e / op.student_temperature);

  float* dstudent = op.dstudent.as<float>() + row * width;
  Vec along = zeros();  // Past the row's end, the targets are zeros.
  const float total = sum_along(width, [&](int64_t k, auto n) {
    const Vec below_peak = load(student + k, n) - peak, weight = falling_exp2(below_peak * to_exponent);
    along = hn::MulAdd(target(k, n), below_peak, along);
    store(weight, dstudent + k, n);
    return weight;
  });
  op.loss.as<float>()[row] = pairs * std::log(total) - sum_of_lanes(along) * inverse_temperature;
  for_each_vector(0, width, [=, share = pairs / total](int64_t k, auto n) {
    store(hn::MulSub(load(dstudent + k, n), splat(share), target(k, n)) * splat(inverse_temperature), dstudent + k, n);
  });
}

void dino_loss(const op::DinoLoss& op, void* /*scratch*/) {
  parallel_rows(op::DinoLoss::teacher_views * op.images, op.prototypes, [&](int64_t row) { dino_target(op, row); });
  parallel_rows(op.views * op.images, op.prototypes, [&](int64_t row) { dino_student_row(op, row); });
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

TACIT_DISPATCH(DinoLoss, dino_loss)

}  // namespace tacit::cpu
#endif
