// A traced graph made runnable on one back end: optimised, lowered, and with all its memory placed.
#pragma once

#include "engine/backend.h"
#include "engine/graph.h"
#include "engine/passes.h"

namespace tacit {

struct ProgramOptions {
  bool fuse = true;
  bool reuse_memory = true;  // Off, each value has its own allocation, where a sanitizer can guard it.
  Speedups speedups;
  bool eight_bits = false;  // On a CPU, with `fuse`: frozen linear layers multiply in 8 bits.
};

// The graph's nodes as they will run.
Trace optimize(const Graph& graph, const std::vector<Tensor>& outputs, const ProgramOptions& options = {},
               bool for_gpu = false);

// A view of the host memory that one input is filled from. It is converted if its type differs.
struct Feed {
  DType dtype;
  std::span<const std::byte> bytes;

  Feed(const Array& array) : dtype(array.dtype), bytes(array.bytes) {}
  template <class T>
  Feed(std::span<const T> values) : dtype(dtype_of<T>), bytes(std::as_bytes(values)) {}
};

class Program {
 public:
  // Takes no device memory until the first launch, by when the graph's state must have been written.
  Program(const Graph& graph, const std::vector<Tensor>& outputs, Backend& backend, const ProgramOptions& options = {});

  const Trace& trace() const { return trace_; }
  // One for each node.
  const std::vector<Kernel>& kernels() const { return kernels_; }
  // Device memory for all but the state.
  size_t bytes() const { return plan_.bytes; }

  // Starts a run. Two may be in flight, so that the device never waits for the host.
  // A feed may be shorter than its input, if the ops read no further.
  void launch(const std::vector<Feed>& feeds);
  // Waits for the oldest run, and returns its outputs, which last until the next call.
  const std::vector<Array>& collect();
  int in_flight() const { return in_flight_; }

  const std::vector<Array>& run(const std::vector<Feed>& feeds) {
    launch(feeds);
    return collect();
  }

 private:
  void load();

  Backend* backend_;
  ProgramOptions options_;
  Trace trace_;
  std::vector<Kernel> kernels_;
  std::vector<size_t> value_bytes_;
  MemoryPlan plan_;
  std::vector<Buffer> memory_;
  std::unique_ptr<Executable> executable_;
  std::vector<Array> converted_feeds_, results_;
  int in_flight_ = 0;
};

}  // namespace tacit
