// SGD, LARS and Adam, with a rule for each variable. `Sgd` is the special case of one rule, in one kernel.
#pragma once

#include <functional>

#include "engine/sgd.h"

namespace tacit {

struct VariableRule {
  double rate = 1;          // Multiplies the step's rate. At 0 the variable never moves.
  double weight_decay = 0;  // g = gradient + weight_decay * w
  bool lars = false;        // Scales g by trust * |w| / (|gradient| + weight_decay * |w|), the trust ratio.
};

struct OptimizerOptions {
  // sgd keeps the rate outside its buffer, as PyTorch does, and sgd_rate_inside within: the two agree only while
  // the rate is constant. adam has TensorFlow's form. kernels/optimizer.h has the formulas.
  using Kind = op::Optimize::Kind;
  Kind kind = Kind::sgd;
  double momentum = 0.9;                           // Adam's beta 1.
  bool nesterov = false;                           // SGD only.
  double second_momentum = 0.999, epsilon = 1e-8;  // Adam only.
  double trust = 0.001;                            // LARS only.
  // Asked about each trained variable when a step is traced. Without it, all get the default rule.
  std::function<VariableRule(const Variable&)> rule;
};

struct OptimizerUpdate : Update {
  // Scalars: the trust ratios of the variables that LARS scaled in this step, or zeros if it scaled none.
  Tensor trust_mean, trust_min, trust_max;
};

class Optimizer {
 public:
  Optimizer(State& state, const Parameters& parameters, OptimizerOptions options);

  // Traces one step down the mean of `loss` over ranks.
  OptimizerUpdate minimize(const Tensor& loss, const Tensor& rate, const Follower& follower = {}) const;

 private:
  Parameters parameters_;
  OptimizerOptions options_;
  Backward backward_;
  Bank& velocity_;
  Bank *second_moment_ = nullptr, *adam_ = nullptr;
};

// The part of `minimize` that follows the backward pass, on flat tensors that need not be state.
struct FlatStep {
  struct Span {
    int64_t count;  // A multiple of op::Chunks::grain.
    VariableRule rule;
    bool sharded = false;  // It differs by rank. LARS cannot scale such a span.
  };
  std::vector<Span> spans;  // They cover the flat tensors, in order.
  Tensor gradient, rate;
  Tensor gradient_scale, enabled;  // Optional.
  Tensor w, velocity;
  Tensor w_copy;                // Optional.
  Tensor second_moment, steps;  // Adam only.
};
OptimizerUpdate apply_gradient(const FlatStep& step, const OptimizerOptions& options);

}  // namespace tacit
