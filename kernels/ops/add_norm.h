// What lies between the branches of a transformer: one branch joins the residual stream, and layer norm (Ba et al.
// 2016) feeds the next. Either half may be absent. They are traced apart, and the pass `fuse` joins them.
#pragma once

#include "kernels/op.h"

namespace tacit::op {

// Row r of it adds keep[r / tokens] * scale * (values + bias) to the stream.
struct Branch {
  int64_t tokens = 1;  // Rows for each image.
  In values;           // float [rows, channels]
  In bias;             // optional, fp32 [channels]
  In scale;            // optional, fp32 [channels]: LayerScale
  In keep;             // optional, fp32 [rows / tokens]: drop path's factor for each image
};

// sum = x + branch, and y = gamma * (sum - mean) / sqrt(variance + epsilon) + beta, by the moments of each row.
// The variance is the mean square about the mean.
struct AddNorm {
  static constexpr int64_t most_channels = 4096;
  int64_t rows, channels;
  double epsilon = 0;
  In x;             // fp32 [rows, channels]
  Branch branch;    // optional
  In gamma, beta;   // With y, fp32 [channels]
  OptionalOut sum;  // fp32, only with a branch
  OptionalOut y;    // any float; of the branch's type, or fp32, if there is a branch
  auto operands() { return std::tie(x, branch.values, branch.bias, branch.scale, branch.keep, gamma, beta, sum, y); }
  auto in_place() { return std::tie(sum, x); }
};

// The stream's gradient is g = dsum + what dy gives through the norm, whose moments are found again. One of dy and dsum
// may be absent. Any of the outputs may be.
struct AddNormGrad {
  int64_t rows, channels;
  double epsilon = 0;
  In dy, sum, gamma;          // All three or none. `sum` is what was normalised.
  In dsum;                    // fp32
  Branch branch;              // Its values and bias are given only with a scale.
  OptionalOut dx;             // fp32: g
  OptionalOut dbranch;        // float, of dy's type unless that is fp32 or absent: keep * scale * g
  OptionalOut dgamma, dbeta;  // fp32 [channels], only with dy
  OptionalOut dbias;          // fp32 [channels]: the sum of the rows of keep * scale * g
  OptionalOut dscale;         // fp32 [channels], only with a scale: that of keep * (values + bias) * g
  auto operands() {
    return std::tie(dy, sum, gamma, dsum, branch.values, branch.bias, branch.scale, branch.keep, dx, dbranch, dgamma,
                    dbeta, dbias, dscale);
  }
  auto in_place() { return std::tie(dx, dsum); }
};

}  // namespace tacit::op

TACIT_KERNELS(AddNorm)
TACIT_KERNELS(AddNormGrad)
TACIT_CPU_SCRATCH(AddNormGrad)
TACIT_CUDA_SCRATCH(AddNormGrad)
