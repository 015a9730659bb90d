// What a device provides: memory, a kernel for each op, and a way to replay a list of them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/op.h"
#include "engine/speedups.h"

namespace tacit {

// Device memory, aligned to 256 bytes, with unspecified contents. Its back end must outlive it.
using Buffer = std::shared_ptr<std::byte>;

// An op made ready: descriptors are built and algorithms chosen, so `run` allocates nothing.
// `run` is given the same op with its addresses filled in, and scratch aligned to 256 bytes whose
// contents last for that call alone.
struct Kernel {
  size_t scratch_bytes = 0;
  std::function<void(const Op&, void* scratch)> run;
  std::string algorithm;  // For people: which one was chosen, where there is a choice.
};

// A program with every address fixed.
struct Schedule {
  struct Step {
    Op op;
    Kernel kernel;
    void* scratch;
    std::string phase;  // "forward", "backward", "update", ...: for profilers.
    int beside = 0;     // So many of the next steps may run while this one does.
    bool once = false;  // Its results never change, and last, so later runs may leave it out.
  };
  std::vector<Step> steps;
  std::vector<std::span<std::byte>> inputs, outputs;  // Device memory.
};

// Replays a schedule. A caller may launch a second run before it collects the first, and no third.
class Executable {
 public:
  virtual ~Executable() = default;

  // Copies each feed from host memory to the start of its input, which it need not fill, and runs
  // the steps. It may return before they finish, but not before the feeds can be overwritten. The exception is a feed
  // in memory from `Backend::allocate_feed`, which must stay as it is until the run has been collected.
  virtual void launch(std::span<const std::span<const std::byte>> feeds) = 0;
  // Waits for the oldest run not yet collected, and copies its outputs to host memory.
  virtual void collect(std::span<const std::span<std::byte>> results) = 0;
};

// Which algorithm was timed fastest for which problem, in a back end's own words.
using TuningRecord = std::map<std::string, std::string>;

struct BackendOptions {
  int threads = 1;           // cpu
  int device = -1;           // cuda: the GPU's index, or -1 to choose by local rank
  bool measure = false;      // Time the candidate algorithms, instead of following fixed rules.
  bool graphs = true;        // cuda: replay a step as one CUDA graph.
  bool tensor_cores = true;  // cuda: use our mma kernels.
  bool tf32 = false;         // cuda: round the factors of fp32 convolutions and products to TF32.
  TuningRecord tuning;       // Earlier choices, which are followed and not timed again.
  Speedups speedups;
};

class Backend {
 public:
  virtual ~Backend() = default;

  // "reference", "cpu" or "cuda".
  virtual std::string name() const = 0;
  // For people: the device's model, instruction set or thread count.
  virtual std::string description() const = 0;

  // For people: what about this machine may make the run fail or crawl, with the remedy. Usually nothing.
  virtual std::string caveat() const { return {}; }

  // Whether it is a device of its own, which works on after `launch` returns and has its own memory.
  virtual bool asynchronous() const { return true; }
  // Whether it runs the kernels of kernels/cuda, and so gets the passes that are made for them.
  virtual bool has_gpu_kernels() const { return asynchronous(); }
  // The same for kernels/cpu.
  virtual bool has_cpu_kernels() const { return false; }
  // The size of those weights when packed, or 0 if it would rather multiply them as they are.
  virtual int64_t packed_words(const op::PackWeights& /*op*/) const { return 0; }

  // Whether activations may have this floating type, and the fastest one here.
  virtual bool supports(DType precision) const = 0;
  virtual DType best_precision() const = 0;
  // How elements of this type are held in memory.
  virtual DType storage(DType dtype) const { return dtype; }

  virtual size_t free_bytes() const = 0;
  virtual Buffer allocate(size_t bytes) = 0;
  // Host memory that a feed is read from where it lies. Null for a back end that would gain nothing by that.
  virtual Buffer allocate_feed(size_t /*bytes*/) { return nullptr; }
  // Both wait for everything launched so far, and for the copy.
  virtual void upload(std::byte* device, std::span<const std::byte> host) = 0;
  virtual void download(std::span<std::byte> host, const std::byte* device) = 0;

  virtual Kernel lower(const Op& op) = 0;
  virtual std::unique_ptr<Executable> load(Schedule schedule) = 0;

  // The choices made so far under `measure`, for a checkpoint to record.
  virtual TuningRecord tuning() const { return {}; }
};

}  // namespace tacit
