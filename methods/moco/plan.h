// MoCo's part of `tacit train`: a network, a batch and a queue that suit the data and the budget.
#pragma once

#include "methods/planning.h"

namespace tacit {

void plan_moco(Planning& plan);

}  // namespace tacit
