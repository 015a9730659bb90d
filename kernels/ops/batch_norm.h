// Batch norm, in two passes each way: sums, and then their use.
#pragma once

#include "kernels/op.h"

namespace tacit::op {

// Batch norm's view of its input: [count, rows, channels], where a row is a pixel. A segment is a run
// of images that lies in one group and on one rank. Where groups span ranks, the per-segment
// summaries are gathered from all ranks: local segment s is then entry `first + s` of that table.
// A group is `per_group` entries in a row, starting at a multiple of `per_group`.
struct Segments {
  int64_t count, rows, channels;
  int64_t first = 0, per_group = 1;
  bool operator==(const Segments&) const = default;
};

// Must stay accurate when |mean| is a thousand times the deviation.
struct BatchNormMoments {
  Segments segments;
  In x;         // float [count, rows, channels]
  Out moments;  // fp32 [count, 2, channels]: each segment's mean and biased variance
  auto operands() { return std::tie(x, moments); }
};

// y = relu(gamma * (x - mean) / sqrt(variance + epsilon) + beta + residual), with the mean and
// variance of the segment's group. ReLU keeps a NaN. The running values move by `momentum` towards
// the mean, over local segments, of their group's mean and unbiased variance: n / max(n - 1, 1)
// times the biased one, with n the rows that the group's moments are of.
struct BatchNorm {
  Segments segments;
  double epsilon, momentum;
  bool relu;
  In x;
  In moments;                       // fp32 [table, 2, channels]
  In gamma, beta;                   // fp32 [channels]
  In residual;                      // optional, as x
  InOut running_mean, running_var;  // optional, both or neither; fp32 [channels]
  Out y;
  OptionalOut mask;   // u8 [count, rows, ceil(channels / 8)]: bit c % 8 says y > 0; spare bits hold anything
  OptionalOut saved;  // fp32 [count, 2, channels]: the group's mean and 1 / sqrt(variance + epsilon)
  int64_t moment_rows = segments.rows;  // In a segment. They are more where x has since been pooled.
  auto operands() { return std::tie(x, moments, gamma, beta, residual, running_mean, running_var, y, mask, saved); }
  auto in_place() { return std::tie(y, x); }
};

// With g = dy + dy2 where the mask is set and 0 elsewhere, and x^ = (x - saved mean) * saved scale.
struct BatchNormGradSums {
  Segments segments;
  In dy;
  In dy2;  // optional: the gradient from a second reader of y
  In x, saved;
  In mask;        // optional: absent means all set
  Out sums;       // fp32 [count, 2, channels]: each segment's sums of g and of g x^
  OptionalOut g;  // as dy; it is also the residual's gradient
  auto operands() { return std::tie(dy, dy2, x, saved, mask, sums, g); }
  auto in_place() { return std::tie(g, dy); }
};

// dx = gamma * saved scale * (g - mean(g) - x^ mean(g x^)), with means over the group, and g = dy
// where the mask is set. With frozen statistics both means are left out.
struct BatchNormGrad {
  Segments segments;
  bool frozen;
  In dy, x, saved;
  In mask;  // optional
  In gamma;
  In sums;  // fp32 [table, 2, channels]
  Out dx;
  Out dgamma, dbeta;  // fp32 [channels]: the local segments' sums of g x^ and of g
  auto operands() { return std::tie(dy, x, saved, mask, gamma, sums, dx, dgamma, dbeta); }
  auto in_place() { return std::tie(dx, dy); }
};

}  // namespace tacit::op

TACIT_KERNELS(BatchNormMoments)
TACIT_KERNELS(BatchNorm)
TACIT_KERNELS(BatchNormGradSums)
TACIT_KERNELS(BatchNormGrad)
TACIT_CPU_SCRATCH(BatchNormMoments)
TACIT_CUDA_SCRATCH(BatchNormMoments)
TACIT_CPU_SCRATCH(BatchNorm)
TACIT_CPU_SCRATCH(BatchNormGradSums)
TACIT_CUDA_SCRATCH(BatchNormGradSums)
TACIT_CPU_SCRATCH(BatchNormGrad)
