// What the pass `measure_in_convolutions` makes of a convolution and its batch norm's first pass, on a CPU.
#pragma once

#include "kernels/ops/batch_norm.h"
#include "kernels/ops/image.h"

namespace tacit::op {

// A Conv, and the BatchNormMoments of its y.
struct ConvMoments {
  Conv conv;
  Segments segments;
  Out moments;
  auto operands() { return std::tie(conv.x, conv.w, conv.y, moments); }
};

}  // namespace tacit::op
