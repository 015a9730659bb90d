// The rewrites that only pay on a CPU, in the order that they are applied. They follow those of engine/passes.h.
#pragma once

#include "engine/backend.h"
#include "engine/trace.h"

namespace tacit {

// Trades a pass over memory for up to half of what the backward pass keeps. The gradient of a norm or a GELU keeps its
// input, and the next layer's keeps its output. This drops the output after the forward pass, and makes it again where
// the backward pass first reads it. So it does with the cheapest convolutions in bf16. No result changes by a bit.
void renormalize(Trace& trace);

// Gives each large product with a matrix of weights to PackedLinear, along with the bias or GELU that follows it. With
// `eight_bits`, frozen layers from bf16 to bf16 multiply in 8 bits. Heads, whose results are fp32, never do.
void pack_linear_layers(Trace& trace, const Backend& backend, bool eight_bits);

// Has each convolution take the moments for the batch norm that follows it, while its results are in the cache.
void measure_in_convolutions(Trace& trace);

// Marks the nodes that follow from frozen state alone to run once: packing weights, or resizing positions.
void hoist_frozen(Trace& trace);

}  // namespace tacit
