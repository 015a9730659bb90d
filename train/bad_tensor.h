// Finds where a step first went infinite or NaN, from what it left on the device.
#pragma once

#include "engine/state.h"

namespace tacit {

// In the order of the step: weights, the inputs of batch norms, which leave their mark on the running statistics,
// the loss, and gradients from the last layer back. For example, "the input of encoder.layer1.0.bn2".
std::string first_bad_tensor(Backend& backend, const State& state, double loss);

}  // namespace tacit
