#include "tests/engine/cuda_doubles/machine.h"

#include <cstdio>
#include <cstdlib>
#include <optional>

#include "tests/kernels/emulator/emulator.h"

namespace tacit::doubles {
namespace {

struct ThreadView {
  std::optional<int> only;  // The one GPU that it is shown.
  int current = 0;
  std::vector<int> pushed;  // What `current` was before each context that was pushed.
};
thread_local ThreadView view;

void launch_emulated(cudaStream_t stream, std::function<void()> kernel) {
  const cudaError_t status =
      serve("a kernel launch", cudaErrorUnknown, [&] { launch_kernel(stream, {.work = std::move(kernel)}); });
  if (status != cudaSuccess) throw std::runtime_error("a kernel launch was refused");
}

bool environment_says(std::string_view word) {
  const char* words = std::getenv("TACIT_DOUBLES");
  return words != nullptr && std::string_view(words).find(word) != std::string_view::npos;
}

void print_counts() {
  const Record& counts = machine().record;
  std::fprintf(stderr, "CUDA doubles: %ld launches captured, %ld bytes up, %ld bytes down\n", counts.captured_launches,
               counts.bytes_up, counts.bytes_down);
}

}  // namespace

std::mutex& machine_mutex() {
  static std::mutex mutex;
  return mutex;
}

Machine& machine() {
  static Machine* const instance = [] {  // Never destroyed, so it outlives every back end.
    emulator::settings().hook = launch_emulated;
    if (environment_says("report")) std::atexit(print_counts);
    return new Machine{.settings = {.idle = environment_says("idle")}};
  }();
  return *instance;
}

int visible_gpus() { return view.only ? 1 : machine().settings.gpus; }

int machine_gpu(int visible_index) {
  require(visible_index >= 0 && visible_index < visible_gpus(), "there is no such GPU", cudaErrorInvalidDevice);
  return view.only.value_or(visible_index);
}

int current_gpu() { return machine_gpu(view.current); }

void select_gpu(int visible_index) {
  machine().record.contexts.insert(machine_gpu(visible_index));
  view.current = visible_index;
}

void push_gpu(int visible_index) {
  view.pushed.push_back(view.current);
  select_gpu(visible_index);
}

void pop_gpu() {
  require(!view.pushed.empty(), "no context was pushed");
  view.current = view.pushed.back();
  view.pushed.pop_back();
}

void report_misuse(const std::string& call, const std::string& what) {
  const std::string& line = machine().record.misuses.emplace_back(call + ": " + what);
  std::fprintf(stderr, "CUDA doubles: %s\n", line.c_str());
}

void reset(const Settings& settings) {
  const std::lock_guard lock(machine_mutex());
  machine() = Machine{.settings = settings};
  view = {};
  cudaGetLastError();
}

Record record() {
  const std::lock_guard lock(machine_mutex());
  return machine().record;
}

size_t live_objects() {
  const std::lock_guard lock(machine_mutex());
  return machine().handles.size() + machine().memory.allocations();
}

void show_only(int gpu) { view = {.only = gpu}; }

}  // namespace tacit::doubles
