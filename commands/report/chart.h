#pragma once

#include <cmath>

#include "run/curves.h"

namespace tacit {

// A figure in inline SVG: the curve over steps 0 ... `last_step`, in a band of its extremes, with a dashed line at
// `chance` if that is a number. The curve has at least one point.
std::string chart_of(const Curve& curve, int64_t last_step, double chance = NAN);

}  // namespace tacit
