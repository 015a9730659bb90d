#pragma once

#include "methods/method.h"

namespace tacit {

// Trains a whole network on labels: from the weights in --load, or else from scratch.
Method finetune_method();

}  // namespace tacit
