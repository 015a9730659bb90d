// Trading arithmetic for memory. Both functions give subnetwork(x) and its gradients, up to rounding, and
// do no more unless the graph's `MemorySaving` asks for it.
#pragma once

#include "engine/graph.h"

namespace tacit {

// Keeps only x for the backward pass, which runs the subnetwork again.
Tensor recomputable(const Tensor& x, const Subnetwork& subnetwork);

// Gradient accumulation. The subnetwork runs on equal runs of the rows, one at a time. The loss then sees
// the whole batch, and the backward pass repeats each run in turn and adds up the gradients.
// Throws InputError if the parts do not divide the rows, or would cut a batch-norm group.
Tensor in_parts(const Tensor& rows, const Subnetwork& subnetwork);

}  // namespace tacit
