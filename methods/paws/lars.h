// suncet's optimiser: SGD with the rate inside its buffer, under LARS.
#pragma once

#include "engine/optimizer.h"

namespace tacit {

struct SuncetLars {
  double momentum = 0.9, weight_decay = 0;
  bool nesterov = false;
  bool lars = true;

  // Biases and batch norm's variables get neither LARS nor decay. With `parity` they are known as suncet knows them, by
  // "bias" or "bn" in their names, which misses a ResNet shortcut's gamma.
  OptimizerOptions options(bool parity) const {
    const RuleOf by_name = [of_weights = VariableRule{1, weight_decay, lars}](const Variable& variable) {
      const auto named = [&](const char* word) { return variable.name.find(word) != std::string::npos; };
      return named("bias") || named("bn") ? VariableRule() : of_weights;
    };
    return {.kind = OptimizerOptions::Kind::sgd_rate_inside,
            .momentum = momentum,
            .nesterov = nesterov,
            .rule = parity ? by_name : decay_weights(weight_decay, lars)};
  }
};

}  // namespace tacit
