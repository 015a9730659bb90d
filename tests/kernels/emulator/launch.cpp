// The limits on a launch, which are those of the smallest supported GPU.
#include <map>
#include <mutex>

#include "tests/kernels/emulator/emulator.h"
#include "tests/kernels/emulator/machine.h"

namespace tacit::emulator {
namespace {

constexpr size_t default_shared_bytes = 48 << 10, most_shared_bytes = 64 << 10;

struct SharedLimits {
  std::mutex mutex;
  std::map<const void*, size_t> of_kernel;
};

SharedLimits& shared_limits() {
  static SharedLimits limits;
  return limits;
}

size_t shared_limit(const void* kernel) {
  const std::lock_guard lock(shared_limits().mutex);
  return shared_limits().of_kernel.try_emplace(kernel, default_shared_bytes).first->second;
}

bool within(const Dim3& size, const Dim3& most) {
  return size.x >= 1 && size.y >= 1 && size.z >= 1 && size.x <= most.x && size.y <= most.y && size.z <= most.z;
}

}  // namespace

Settings& settings() {
  static Settings settings;
  return settings;
}

void allow_shared_bytes(const void* kernel, size_t bytes) {
  if (bytes > most_shared_bytes) throw Fault("sm_75 gives a block at most 64 KiB of shared memory");
  const std::lock_guard lock(shared_limits().mutex);
  shared_limits().of_kernel[kernel] = bytes;
}

void launch(const void* kernel, const Shape& shape, CUstream_st* stream, std::function<void()> thread_body) {
  if (!within(shape.blocks, {0x7fffffff, 65535, 65535})) throw Fault("the grid's size is out of range");
  if (!within(shape.threads, {1024, 1024, 64}) || shape.threads.x * shape.threads.y * shape.threads.z > 1024) {
    throw Fault("the block's size is out of range");
  }
  if (shape.shared_bytes > shared_limit(kernel)) throw Fault("the kernel has not opted in to this much shared memory");
  auto grid = [shape, thread_body = std::move(thread_body)] { run_grid(shape, thread_body); };
  if (settings().hook) return settings().hook(stream, std::move(grid));
  grid();
}

}  // namespace tacit::emulator
