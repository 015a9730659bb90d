// A branch's bias, LayerScale, drop path and residual sum, fused with the next layer norm; and all their gradients in
// one pass. Bound by memory: a row is read once, and stays in L1 for its moments.
#include "kernels/ops/add_norm.h"

#include <cmath>
#include <utility>

#include "kernels/cpu/channels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/add_norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

const float* floats_or_null(const In& optional) { return optional ? optional.as<float>() : nullptr; }

// An operand of either type, or nothing. Its type is tested as it is used, which costs nothing beside the memory.
struct Elements {
  void* data;
  bool narrow;

  Elements(const Operand& operand) : data(operand ? operand.data : nullptr), narrow(operand.dtype == DType::bf16) {}
  explicit operator bool() const { return data != nullptr; }
  HWY_INLINE Vec get(int64_t i, auto n) const {
    return narrow ? load(static_cast<const Bf16*>(data) + i, n) : load(static_cast<const float*>(data) + i, n);
  }
  HWY_INLINE void set(int64_t i, Vec value, auto n) const {
    narrow ? store(value, static_cast<Bf16*>(data) + i, n) : store(value, static_cast<float*>(data) + i, n);
  }
};

// Of term(c, n) over a row. Two sums take turns, to halve the wait for the adder.
template <class Term>
HWY_INLINE float mean_over(int64_t channels, const Term& term) {
  Vec sum = zeros(), other = zeros();
  for_each_vector(0, channels, [&](int64_t c, auto n) {
    const Vec value = term(c, n);
    sum = std::exchange(other, sum + (n == lanes ? value : hn::IfThenElseZero(hn::FirstN(floats, n), value)));
  });
  return sum_of_lanes(sum + other) / static_cast<float>(channels);
}

struct Standardizer {
  Vec mean, inverse_deviation;

  HWY_INLINE Standardizer(const float* row, int64_t channels, double epsilon)
      : mean(splat(mean_over(channels, [=](int64_t c, auto n) { return load(row + c, n); }))) {
    const float variance = mean_over(channels, [row, centre = mean](int64_t c, auto n) {
      const Vec offset = load(row + c, n) - centre;
      return offset * offset;
    });
    inverse_deviation = splat(1 / std::sqrt(variance + static_cast<float>(epsilon)));
  }
  HWY_INLINE Vec operator()(Vec x) const { return (x - mean) * inverse_deviation; }
};

Vec keep_of(const op::Branch& branch, int64_t row) {
  return splat(branch.keep ? branch.keep.as<float>()[row / branch.tokens] : 1);
}

void add_norm_rows(const op::AddNorm& op, int64_t begin, int64_t end) {
  const int64_t channels = op.channels;
  const Elements values(op.branch.values), y(op.y);
  const float *bias = floats_or_null(op.branch.bias), *scale = floats_or_null(op.branch.scale);
  const float *gamma = floats_or_null(op.gamma), *beta = floats_or_null(op.beta);
  float unkept[op::AddNorm::most_channels];
  for (int64_t row = begin, start = begin * channels; row < end; ++row, start += channels) {
    const float* x = op.x.as<float>() + start;
    if (values) {
      float* sum = op.sum ? op.sum.as<float>() + start : unkept;
      for_each_vector(0, channels, [=, keep = keep_of(op.branch, row)](int64_t c, auto n) {
        const Vec branch = bias ? values.get(start + c, n) + load(bias + c, n) : values.get(start + c, n);
        store(hn::MulAdd(branch, scale ? keep * load(scale + c, n) : keep, load(x + c, n)), sum + c, n);
      });
      x = sum;
    }
    if (!y) continue;
    for_each_vector(0, channels, [=, standard = Standardizer(x, channels, op.epsilon)](int64_t c, auto n) {
      y.set(start + c, hn::MulAdd(standard(load(x + c, n)), load(gamma + c, n), load(beta + c, n)), n);
    });
  }
}

// g = dsum + what dy gives through the norm. `sums` is [2, channels], for gamma and beta.
HWY_INLINE void through_norm(const op::AddNormGrad& op, int64_t start, float* g, float* sums) {
  const int64_t channels = op.channels;
  const Elements dy(op.dy), dsum(op.dsum);
  const float *x = op.sum.as<float>() + start, *gamma = op.gamma.as<float>();
  const Standardizer standard(x, channels, op.epsilon);
  Vec total = zeros(), along = zeros();
  for_each_vector(0, channels, [=, &total, &along](int64_t c, auto n) {
    const Vec d = dy.get(start + c, n), u = standard(load(x + c, n)), e = d * load(gamma + c, n);
    add_to(sums + c, d * u, n);
    add_to(sums + channels + c, d, n);
    total = total + e;
    along = hn::MulAdd(e, u, along);
  });
  const auto count = static_cast<float>(channels);
  const Vec mean = splat(sum_of_lanes(total) / count), slope = splat(sum_of_lanes(along) / count);
  for_each_vector(0, channels, [=](int64_t c, auto n) {
    const Vec e = dy.get(start + c, n) * load(gamma + c, n), rest = dsum ? dsum.get(start + c, n) : zeros();
    const Vec across = hn::NegMulAdd(standard(load(x + c, n)), slope, e - mean);
    store(hn::MulAdd(across, standard.inverse_deviation, rest), g + c, n);
  });
}

// `sums` is [4, channels]: gamma's, beta's, the bias's and the scale's.
void add_norm_grad_rows(const op::AddNormGrad& op, int64_t begin, int64_t end, float* sums) {
  const int64_t channels = op.channels;
  const Elements values(op.branch.values), dbranch(op.dbranch);
  const float *bias = floats_or_null(op.branch.bias), *scale = floats_or_null(op.branch.scale);
  float unkept[op::AddNorm::most_channels];
  std::fill_n(sums, 4 * channels, 0.F);
  for (int64_t row = begin, start = begin * channels; row < end; ++row, start += channels) {
    float* dx = op.dx ? op.dx.as<float>() + start : unkept;
    const float* g = op.dy ? dx : op.dsum.as<float>() + start;
    if (op.dy) through_norm(op, start, dx, sums);
    if (op.dx && dx != g) std::copy_n(g, channels, dx);
    if (!dbranch && !op.dbias && !op.dscale) continue;
    for_each_vector(0, channels, [=, keep = keep_of(op.branch, row)](int64_t c, auto n) {
      Vec d = keep * load(g + c, n);
      if (scale) {
        add_to(sums + 3 * channels + c, d * (values.get(start + c, n) + (bias ? load(bias + c, n) : zeros())), n);
        d = d * load(scale + c, n);
      }
      add_to(sums + 2 * channels + c, d, n);
      if (dbranch) dbranch.set(start + c, d, n);
    });
  }
}

void add_norm(const op::AddNorm& op, void* /*scratch*/) {
  parallel_runs(op.rows, item_rows(op.channels), [&](int64_t begin, int64_t end) { add_norm_rows(op, begin, end); });
}

void add_norm_grad(const op::AddNormGrad& op, void* scratch) {
  float* totals = static_cast<float*>(scratch);
  sum_by_channel(op, 4, totals + round_up(4 * op.channels, 16), {{totals, DType::f32}},
                 [&](int64_t begin, int64_t end, float* sums) { add_norm_grad_rows(op, begin, end, sums); });
  for (const Out& result : {op.dgamma, op.dbeta, op.dbias, op.dscale}) {
    if (result) std::copy_n(totals, op.channels, result.as<float>());
    totals += op.channels;
  }
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

TACIT_DISPATCH(AddNorm, add_norm)
TACIT_DISPATCH(AddNormGrad, add_norm_grad)

size_t scratch_bytes(const op::AddNormGrad& op) {
  return round_up(4 * op.channels, 16) * sizeof(float) + channel_sums_bytes(op, 4);
}

}  // namespace tacit::cpu
#endif
