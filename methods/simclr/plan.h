// SimCLR's part of `tacit train`: the recipe that learns most in a short time. docs/short-runs.md has the evidence.
#pragma once

#include "methods/planning.h"

namespace tacit {

void plan_simclr(Planning& plan);

}  // namespace tacit
