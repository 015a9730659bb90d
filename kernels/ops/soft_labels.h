// Soft nearest neighbours, and losses on rows of probabilities. All floats are fp32. A NaN in a row reaches its
// results.
#pragma once

#include "kernels/op.h"

namespace tacit::op {

// Logarithms, powers and quotients take a smaller probability as this one, so they stay finite when it underflows.
// Its inverse still leaves room for a loss scale.
constexpr double least_probability = 1e-30;

// Row i weighs the supports by softmax(cosines[i] / temperature), and each support votes for its class.
struct SoftAssignParams {
  int64_t rows, supports, classes;
  double temperature;
  double smoothing;   // The share of each vote that is spread over all classes.
  int64_t first_own;  // Unless this is negative, row i gives no weight to support `first_own + i`.

  // The support that a row leaves out, or -1.
  TACIT_HOST_DEVICE int64_t own(int64_t row) const { return first_own < 0 ? -1 : first_own + row; }
};

// p[i, k] = smoothing / classes + (1 - smoothing) * the weight of class k's supports. The weights are never stored.
struct SoftAssign {
  SoftAssignParams votes;
  In cosines;         // [rows, supports]
  In members;         // i32 [supports]: the supports, sorted by class
  In starts;          // i32 [classes + 1]: where each class begins in `members`
  Out p;              // [rows, classes]
  OptionalOut saved;  // [rows, 2]: the largest cosine that has a weight, and that weight
  auto operands() { return std::tie(cosines, members, starts, p, saved); }
};

// dcosines[i, j] = weight[i, j] * ((1 - smoothing) dp[i, label j] - dp[i] . (p[i] - smoothing / classes)) / temperature
struct SoftAssignGrad {
  SoftAssignParams votes;
  In dp, p, cosines, saved;
  In labels;  // i32 [supports]
  Out dcosines;
  auto operands() { return std::tie(dp, p, cosines, saved, labels, dcosines); }
  auto in_place() { return std::tie(dcosines, cosines); }
};

// q = p^(1 / temperature) / the sum of its row
struct Sharpen {
  int64_t rows, classes;
  double temperature;
  In p;  // [rows, classes]
  Out q;
  auto operands() { return std::tie(p, q); }
};

// dp = q (dq - q . dq) / (temperature p)
struct SharpenGrad {
  int64_t rows, classes;
  double temperature;
  In dq, q, p;
  Out dp;
  auto operands() { return std::tie(dq, q, p, dp); }
};

// loss = -targets . ln p
struct CrossEntropy {
  int64_t rows, classes;
  In p, targets;  // [rows, classes]
  Out loss;       // [rows]
  auto operands() { return std::tie(p, targets, loss); }
};

// dp = -dloss targets / p
struct CrossEntropyGrad {
  int64_t rows, classes;
  In dloss, p, targets;
  Out dp;
  auto operands() { return std::tie(dloss, p, targets, dp); }
};

// y = m . ln(m / prior), with the mean row m = totals / all_rows. It starts from sums, as ranks must add theirs first.
struct MeMax {
  int64_t all_rows, classes;
  In totals;  // [classes]
  In prior;   // optional, [classes]: absent means ones
  Out y;      // [1]
  auto operands() { return std::tie(totals, prior, y); }
};

// Every row of dp is dy (ln(m / prior) + 1) / rows: the gradient when all ranks, with `rows` each, have the same dy.
struct MeMaxGrad {
  int64_t rows, all_rows, classes;
  In dy, totals, prior;
  Out dp;  // [rows, classes]
  auto operands() { return std::tie(dy, totals, prior, dp); }
};

}  // namespace tacit::op

TACIT_KERNELS(SoftAssign)
TACIT_KERNELS(SoftAssignGrad)
TACIT_KERNELS(Sharpen)
TACIT_KERNELS(SharpenGrad)
TACIT_KERNELS(CrossEntropy)
TACIT_KERNELS(CrossEntropyGrad)
TACIT_KERNELS(MeMax)
TACIT_KERNELS(MeMaxGrad)
TACIT_CPU_SCRATCH(SoftAssign)
