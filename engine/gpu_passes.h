// Rewrites for a GPU, whose step is bound by memory and by launches. In the order that they are applied.
#pragma once

#include "engine/trace.h"

namespace tacit {

// Batch norm and ReLU keep the order of a channel's values, or with a negative gamma reverse it. So where max pooling
// follows, this pools first, and normalises and sums gradients over a quarter of the pixels. Comes before `fuse`.
void pool_before_normalizing(Trace& trace);

// Has the batch norm that ends a block normalise its shortcut too, and take that one's sums. Comes after `fuse`.
void pair_shortcut_norms(Trace& trace);

// Has a 16-bit matrix product add the bias that follows it, as in a transformer's qkv, which saves a pass over it.
void add_biases_in_products(Trace& trace);

// cuDNN gives weight gradients in 16 bits. This leaves them so until one is needed, and widens them in one launch.
void widen_jointly(Trace& trace);

// Lets each weight gradient, which arithmetic bounds and nothing needs soon, run beside the nodes up to the next.
// Comes last, as it counts nodes.
void overlap_weight_gradients(Trace& trace);

}  // namespace tacit
