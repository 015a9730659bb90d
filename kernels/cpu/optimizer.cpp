// The optimiser with a rule for each tensor. Threads take chunks, and both passes are bound by memory.
#include "kernels/ops/optimizer.h"

#include <array>
#include <cmath>

#include "kernels/cpu/threads.h"
#include "kernels/scalars.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/optimizer.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tacit::cpu::HWY_NAMESPACE {
namespace {

using Rule = op::Rule<float>;
using Kind = op::Optimize::Kind;

// Calls work(chunk) on several chunks to an item.
template <class Work>
void parallel_chunks(const op::Chunks& chunks, const Work& work) {
  parallel_rows(chunks.count, op::Chunks::longest, work);
}

// Fuses both norms and the unscaling: 8 bytes a weight.
void trust_ratios(const op::TrustRatios& op, void* scratch) {
  auto* squares = static_cast<float*>(scratch);  // [chunks, 2]: of w and of the gradient
  parallel_chunks(op.chunks, [&](int64_t chunk) {
    const Vec scale = splat(number_or_one<float>(op.gradient_scale));
    Vec w_sum = zeros(), g_sum = zeros();
    for_each_vector(op.chunks.start(chunk), op.chunks.start(chunk + 1), [&](int64_t i, auto n) {
      const Vec w = load(op.w.as<float>() + i, n), g = load(op.gradient.as<float>() + i, n) * scale;
      w_sum = hn::MulAdd(w, w, w_sum);
      g_sum = hn::MulAdd(g, g, g_sum);
    });
    squares[2 * chunk] = sum_of_lanes(w_sum);
    squares[2 * chunk + 1] = sum_of_lanes(g_sum);
  });

  const int32_t* firsts = op.chunks.firsts.as<int32_t>();
  op::TrustRatios::Summary<float> summary{};
  const double decay_scale = number_or_one<float>(op.decay_scale);
  double all_g_squared = 0;
  int scaled = 0;
  for (int64_t tensor = 0; tensor < op.chunks.tensors; ++tensor) {
    double w_squared = 0, g_squared = 0;
    for (int64_t chunk = firsts[tensor]; chunk < firsts[tensor + 1]; ++chunk) {
      w_squared += squares[2 * chunk];
      g_squared += squares[2 * chunk + 1];
    }
    Rule& rule = op.scaled_rules.as<Rule>()[tensor] = op.rules.as<Rule>()[tensor];
    all_g_squared += g_squared;
    const double clipping = op.clipping(std::sqrt(g_squared)), g = clipping * std::sqrt(g_squared);
    const double trust = op.trust.as<float>()[tensor], w = std::sqrt(w_squared);
    rule.gain *= static_cast<float>(clipping);
    if (trust == 0) continue;
    if (w > 0 && g > 0) {
      const auto ratio = static_cast<float>(trust * w / (g + rule.decay * decay_scale * w + op::TrustRatios::epsilon));
      rule = {rule.rate, rule.gain * ratio, rule.decay * ratio};
      summary.mean += ratio;
      summary.least = scaled++ == 0 ? ratio : std::min(summary.least, ratio);
      summary.largest = std::max(summary.largest, ratio);
    } else {
      rule.decay = 0;
    }
  }
  summary.gradient_norm = static_cast<float>(std::sqrt(all_g_squared));
  summary.mean /= static_cast<float>(std::max(scaled, 1));
  *op.summary.as<decltype(summary)>() = summary;
}

// What is the same for all tensors in a step. Adam's bias corrections are in `rate` and `epsilon`.
struct StepConstants {
  float rate, epsilon;
};

// Fuses unscaling, the trust ratio, weight decay, the moments, the step, the moving average, both 16-bit copies and the
// weights' norm: 22 bytes a weight, 8 more for Adam and 10 more with the average.
template <Kind kind>
float step_chunk(const op::Optimize& op, int64_t chunk, StepConstants step) {
  const Rule rule = op.rules.as<Rule>()[op.chunks.owners.as<int32_t>()[chunk]];
  const Vec gain = splat(rule.gain * number_or_one<float>(op.gradient_scale));
  const Vec decay = splat(rule.decay * number_or_one<float>(op.decay_scale));
  const Vec rate = splat(rule.rate * step.rate), shrink = splat(rule.rate * *op.rate.as<float>()) * decay;
  const Vec momentum = splat(op.momentum), epsilon = splat(step.epsilon);
  const Vec v_pull = splat(1 - op.momentum), u_pull = splat(1 - op.second_momentum);
  const Vec ema_rate = splat(number_or_one<float>(op.ema_rate));
  const float* gradient = op.gradient.as<float>();
  float *weights = op.w.as<float>(), *velocity = op.v.as<float>(), *second_moment = op.u.as<float>();
  float* ema = op.ema ? op.ema.as<float>() : nullptr;
  Bf16 *copy = op.w_copy ? op.w_copy.as<Bf16>() : nullptr, *ema_copy = op.ema_copy ? op.ema_copy.as<Bf16>() : nullptr;
  const bool nesterov = op.nesterov, enabled = is_enabled<float>(op.enabled);
  Vec squares = zeros();
  for_each_vector(op.chunks.start(chunk), op.chunks.start(chunk + 1), [&](int64_t i, auto n) {
    Vec w = load(weights + i, n), v = load(velocity + i, n);
    squares = hn::MulAdd(w, w, squares);
    if (!enabled) return;
    const Vec g = hn::MulAdd(load(gradient + i, n), gain, kind == Kind::adamw ? zeros() : decay * w);
    if constexpr (kind == Kind::sgd) {
      v = hn::MulAdd(momentum, v, g);
      w = hn::NegMulAdd(rate, nesterov ? hn::MulAdd(momentum, v, g) : v, w);
    } else if constexpr (kind == Kind::sgd_rate_inside) {
      v = hn::MulSub(momentum, v, rate * g);
      w = w + (nesterov ? hn::MulSub(momentum, v, rate * g) : v);
    } else {
      Vec u = load(second_moment + i, n);
      u = hn::MulAdd(u_pull, hn::MulSub(g, g, u), u);
      v = hn::MulAdd(v_pull, g - v, v);
      if constexpr (kind == Kind::adamw) w = hn::NegMulAdd(shrink, w, w);
      w = hn::NegMulAdd(rate, v / (hn::Sqrt(u) + epsilon), w);
      store(u, second_moment + i, n);
    }
    store(v, velocity + i, n);
    store(w, weights + i, n);
    if (copy) store(w, copy + i, n);
    if (!ema) return;
    Vec average = load(ema + i, n);
    average = hn::MulAdd(ema_rate, w - average, average);
    store(average, ema + i, n);
    if (ema_copy) store(average, ema_copy + i, n);
  });
  return sum_of_lanes(squares);
}

void optimize(const op::Optimize& op, void* /*scratch*/) {
  double rate = *op.rate.as<float>(), epsilon = op.epsilon;
  if (op::Optimize::is_adam(op.kind)) {
    const double n = *op.steps.as<float>() + 1.0, b = std::sqrt(1 - std::pow(op.second_momentum, n));
    rate *= b / (1 - std::pow(op.momentum, n));
    if (op.kind == Kind::adamw) epsilon *= b;
  }
  constexpr std::array by_kind{step_chunk<Kind::sgd>, step_chunk<Kind::sgd_rate_inside>, step_chunk<Kind::adam>,
                               step_chunk<Kind::adamw>};
  const auto step = by_kind[static_cast<size_t>(op.kind)];
  parallel_chunks(op.chunks, [&](int64_t chunk) {
    op.squares.as<float>()[chunk] = step(op, chunk, {static_cast<float>(rate), static_cast<float>(epsilon)});
  });
}

}  // namespace
}  // namespace tacit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tacit::cpu {

TACIT_DISPATCH(TrustRatios, trust_ratios)
TACIT_DISPATCH(Optimize, optimize)

size_t scratch_bytes(const op::TrustRatios& op) { return op.chunks.count * 2 * sizeof(float); }

}  // namespace tacit::cpu
#endif
