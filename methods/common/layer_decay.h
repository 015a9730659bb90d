// Layer-wise decay of the rate (Clark et al. 2020): the nearer a stage is to the pixels, the less it moves.
#pragma once

#include <cmath>

#include "engine/optimizer.h"

namespace tacit {

// The heads and a transformer's last norm keep their rate. The last of the `stages` has `decay` times that, and so on
// down to the stem, or a transformer's embeddings.
inline RuleOf with_layer_decay(RuleOf rule, double decay, int stages) {
  return [=, undecayed = std::move(rule)](const Variable& variable) {
    VariableRule decayed = undecayed(variable);
    if (variable.stage) decayed.rate *= std::pow(decay, stages + 1 - *variable.stage);
    return decayed;
  };
}

}  // namespace tacit
