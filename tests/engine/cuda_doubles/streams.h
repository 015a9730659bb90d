// Streams, events and graphs as tasks with dependencies. Nothing else orders the work.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <random>
#include <thread>
#include <vector>

namespace tacit::doubles {

// A fault of device work that is NVIDIA's, and no misuse.
struct IllegalAccess : std::exception {};

struct Task;
using Tasks = std::vector<std::shared_ptr<Task>>;

struct Task {
  std::function<void()> work;      // It holds its arguments by value.
  std::function<bool()> may_run;   // Optional: a collective waits for its peers.
  double milliseconds = 0;         // What it adds to its GPU's clock.
  std::shared_ptr<void> retained;  // Kept alive by any graph that holds the task.
  Tasks after;
  int gpu = 0, stream_age = 0;
  bool done = false;
};

struct Stream;

struct Capture {
  std::thread::id thread;
  cudaStreamCaptureMode mode;
  std::vector<std::shared_ptr<Stream>> streams;  // The first began it, and the others forked from it.
  Tasks tasks;
  std::vector<std::function<void()>> on_end;
  bool spoiled = false, ended = false;
};

struct Stream {
  int gpu, age;
  Tasks last;  // What its next task must follow.
  std::shared_ptr<Capture> capture;
  Tasks last_before_capture;
};

class Scheduler {
 public:
  std::shared_ptr<Stream> new_stream(int gpu);

  // Captures the task, or leaves it pending.
  void submit(Stream& stream, Task task);
  void replay(Stream& stream, const Tasks& graph);

  // Every other query runs nothing and says no, so a host must really wait.
  bool query(const Tasks& tasks);
  // Refuses a wait that does not end.
  void block_on(const Tasks& tasks);
  void block_on_gpu(int gpu);

  void begin_capture(const std::shared_ptr<Stream>& stream, cudaStreamCaptureMode mode);
  void join_capture(const std::shared_ptr<Stream>& stream, const std::shared_ptr<Capture>& capture);
  Tasks end_capture(Stream& stream);
  // For calls that allocate or wait for a whole GPU.
  void require_no_capture();

  double clock(int gpu) { return clocks_[gpu]; }
  // After a kernel's fault, for good.
  bool faulted(int gpu) const { return faulted_.contains(gpu); }

 private:
  bool run_until(const Tasks& tasks);
  std::list<std::shared_ptr<Task>>::iterator next_task();
  void run(Task& task);

  std::list<std::shared_ptr<Task>> pending_;
  std::list<std::shared_ptr<Capture>> captures_;
  std::map<int, int> streams_made_;
  std::map<int, double> clocks_;
  std::map<int, bool> faulted_;
  std::map<std::thread::id, bool> put_off_;
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): a test should repeat.
};

// Refuses the legacy stream, which cannot be captured, and a stream of another GPU than the current.
std::shared_ptr<Stream> usable_stream(cudaStream_t handle);
void launch_kernel(cudaStream_t stream, Task task);
// Refuses, and spoils the capture if there is one.
void require_in_capture(bool condition, Capture* capture, const char* otherwise, cudaError_t status);

}  // namespace tacit::doubles
