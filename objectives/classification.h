// Supervised classification: the cross-entropy of logits.
#pragma once

#include "engine/graph.h"

namespace tacit {

// Scalars: means over the rows.
struct Classification {
  Tensor loss;        // The cross-entropy.
  Tensor top1, top5;  // Shares. Of equal logits, the lower class comes first.
};

// logits: [N, classes]. labels: i32 [N].
Classification classification(const Tensor& logits, const Tensor& labels);

}  // namespace tacit
