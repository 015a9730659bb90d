// The first half of the optimiser's step: from a loss to gradients that all ranks agree on.
#pragma once

#include "engine/parameters.h"

namespace tacit {

struct Gradients {
  Tensor flat;        // Laid out as the weights; the mean over ranks, times the loss scale.
  Tensor unscale;     // fp16 only: 1 / loss scale.
  Tensor finite;      // 1 or 0, the same on all ranks. At 0 the step must change nothing.
  Tensor loss_scale;  // fp16 only: the scale for the next step.
};

class Backward {
 public:
  Backward(State& state, const Parameters& parameters);

  // Traces the backward pass and its all-reduces, and settles the running statistics and the loss scale.
  // The gradient of a variable that is `held` stays zero, and the ops that only it needs are not run.
  using Held = std::function<bool(const Variable&)>;
  Gradients trace(const Tensor& loss, const Held& held) const;

 private:
  Tensor flat_gradient(const Tensor& loss, const Held& held) const;
  void settle_statistics(const Tensor& finite) const;

  Parameters parameters_;
  VariableGroup &gradients_, &scaling_;
  const Variable &scale_, &clean_steps_;
  VariableGroup* last_good_statistics_;
};

}  // namespace tacit
