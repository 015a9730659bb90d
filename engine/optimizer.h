// The one optimiser: SGD, LARS, Adam and AdamW, with a rule for each variable, clipping, and a moving average of the
// weights. kernels/ops/optimizer.h has the formulas.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/backward.h"

namespace tacit {

struct VariableRule {
  double rate = 1;          // Multiplies the step's rate. At 0 the variable never moves.
  double weight_decay = 0;  // g = gradient + weight_decay * w. AdamW shrinks w by rate * weight_decay instead.
  bool lars = false;        // Scales g by trust * |w| / (|gradient| + weight_decay * |w|), the trust ratio.
  bool late = false;        // Its rate is also multiplied by the step's `late_rate`.
};
using RuleOf = std::function<VariableRule(const Variable&)>;

// Decays every variable alike.
RuleOf decay_all(double weight_decay);
// Decays filters and matrices, and with `lars` scales their steps. Biases and norms get neither.
RuleOf decay_weights(double weight_decay, bool lars = false);

struct OptimizerOptions {
  // sgd keeps the rate outside its buffer, as PyTorch does, and sgd_rate_inside within: the two agree only while the
  // rate is constant.
  using Kind = op::Optimize::Kind;
  Kind kind = Kind::sgd;
  double momentum = 0.9;                           // Adam's beta 1.
  bool nesterov = false;                           // SGD only.
  double second_momentum = 0.999, epsilon = 1e-8;  // Adam and AdamW only.
  double trust = 0.001;                            // LARS only.
  double clip_norm = 0;        // If not 0, a longer gradient is scaled to this length, taken over all variables,
  bool clip_each = false;      // or over each by itself.
  RuleOf rule = decay_all(0);  // Asked about each trained variable when a step is traced.
};

// What may change from step to step. Each is one fp32 number.
struct Scheduled {
  Tensor rate;
  Tensor decay;      // Optional: multiplies every rule's weight decay.
  Tensor ema_rate;   // With a moving average: 1 - its momentum, of which fp32 holds more digits.
  Tensor late_rate;  // Optional.
};

// Scalars that are the same on all ranks. Those that nobody reads cost nothing.
struct Update {
  Tensor applied;       // 0 if a gradient was not finite, and the step changed nothing.
  Tensor weight_decay;  // The sum of weight_decay * |w|^2 / 2, before the step.
  Tensor loss_scale;    // fp16 only.
  // The trust ratios of the variables that LARS scaled in this step, or zeros if it scaled none.
  Tensor trust_mean, trust_min, trust_max;
};

// Its state is "velocity.*", "loss_scale.*" and, for Adam, "second_moment.*" and "adam.steps".
class Optimizer {
 public:
  // `ema` comes from `parameters.ema`. Each step moves it towards the new weights.
  Optimizer(State& state, const Parameters& parameters, OptimizerOptions options, std::optional<Parameters> ema = {});

  // Traces one step down the mean of `loss` over ranks.
  Update minimize(const Tensor& loss, const Scheduled& scheduled) const;

 private:
  Parameters parameters_;
  std::optional<Parameters> ema_;
  OptimizerOptions options_;
  Backward backward_;
  VariableGroup& velocity_;
  VariableGroup *second_moment_ = nullptr, *adam_ = nullptr;
};

// The part of `minimize` that follows the backward pass, on flat tensors that need not be state.
struct FlatStep {
  struct Span {
    int64_t count;  // A multiple of op::Chunks::grain.
    VariableRule rule;
    bool sharded = false;  // It differs by rank, and so can be neither scaled by LARS nor clipped.
  };
  std::vector<Span> spans;  // They cover the flat tensors, in order.
  Tensor gradient;
  Scheduled scheduled;
  Tensor gradient_scale, enabled;  // Optional.
  Tensor w, velocity;
  Tensor w_copy, ema, ema_copy;  // Optional.
  Tensor second_moment, steps;   // Adam only.
};
Update apply_gradient(const FlatStep& step, const OptimizerOptions& options);

}  // namespace tacit
