// Stand-ins for the CUDA runtime, cuDNN's execution, cuBLASLt and NCCL, as a test sees them.
// Link them in place of NVIDIA's libraries. docs/cuda.md says what they enforce.
#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace tacit::doubles {

// Work never starts until the host waits. This says which stream goes next, of those that may.
enum class Turns : uint8_t { oldest_stream, newest_stream, random };

struct Settings {
  int driver_version = 13000;  // As cudaDriverGetVersion gives it: 0 for none.
  int gpus = 8;
  int compute_capability = 90;  // cuDNN plans for 75, 80, 86, 89, 90, 100 and 120.
  size_t gpu_bytes = size_t{16} << 30, pinnable_bytes = size_t{16} << 30;
  Turns turns = Turns::random;
  bool peers_notice_abort = false;  // Over a network they do; over NVLink they wait for ever.
  int failing_engine = -1;          // The engine at this place in cuDNN's list builds a plan, and cannot run it.
  int faulting_engine = -1;         // This one makes an illegal access.
  bool links_hang = false;          // NCCL connects the ranks, and no collective ever ends.
  // The device does no work and takes no time, so the host's can be timed at any size. Every result is about 0.75.
  bool idle = false;
};

// A plan that the real cuDNN built.
struct BuiltPlan {
  int64_t channels, filter_size, workspace_bytes;
  bool tensor_cores, fallback;
};

struct Record {
  std::vector<std::string> misuses;  // Each call that a real library would refuse, hang in or get wrong.
  int64_t kernel_launches = 0;       // Ours and the libraries', outside graphs.
  int64_t graph_launches = 0, allocations = 0, timings = 0;
  int64_t captured_launches = 0, bytes_up = 0, bytes_down = 0;
  std::set<int> contexts;  // The GPUs on which one was made.
  std::vector<BuiltPlan> plans;
  int last_engine_run = -1;  // Its place in cuDNN's list. Here, the later an engine is listed, the faster it is.
};

// Starts a new machine with an empty record. A program that loads the doubles as a module cannot call it, and sets
// TACIT_DOUBLES instead: "idle" is that setting, and "report" prints the record's counts at the end.
void reset(const Settings& settings = {});
Record record();
// Allocations, streams, events, graphs and library objects that have not been destroyed.
size_t live_objects();

// As SLURM may: from now on the calling thread sees only this GPU, as number 0.
void show_only(int gpu);

}  // namespace tacit::doubles
