// `tacit eval` on an identity run.
#pragma once

#include "methods/method.h"

namespace tacit {

Scorer identity_scorer(Evaluation& evaluation, const Checkpoint& first);

}  // namespace tacit
