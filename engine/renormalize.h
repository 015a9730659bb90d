// Trades a pass over memory for nearly half of what the backward pass keeps.
#pragma once

#include "engine/trace.h"

namespace tacit {

// Batch norm's gradient keeps its input, and the next convolution's keeps its output. This drops the output after the
// forward pass, and normalises the input again where the backward pass first reads it. No result changes by a bit.
void renormalize(Trace& trace);

}  // namespace tacit
