// What tacit does only to be faster on GPUs. Each can be turned off, to time it or to rule it out as a cause.
#pragma once

namespace tacit {

struct Speedups {
  bool merged_sums = true;     // Batch norm's summing kernels add up their own splits.
  bool paired_norms = true;    // A shortcut's batch norm shares the kernels of its block's last.
  bool early_pooling = true;   // A stem pools before it normalises.
  bool product_biases = true;  // A 16-bit matrix product adds the bias that follows it.
  bool joint_widening = true;  // Weight gradients are widened to fp32 many at a time.
  bool second_stream = true;   // Weight gradients run beside the rest of the backward pass.
  bool late_buckets = true;    // No gradient bucket is sent ahead of a collective that the step waits for.
  bool pinned_batches = true;  // The loader writes where the GPU can read.
  bool read_ahead = true;      // Files are read on threads of their own.
  bool shared_cache = true;    // A machine's ranks have one cache of decoded images.
};

}  // namespace tacit
