#include "engine/cuda/runtime.h"

#include <fmt/core.h>

#include <stdexcept>

#include "engine/error.h"

namespace tacit::cuda {

void check(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next launch would be blamed for it.
  throw std::runtime_error(fmt::format("CUDA failed while {}: {}", doing, cudaGetErrorString(status)));
}

Stream make_stream(Priority priority) {
  int least = 0, greatest = 0;
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "asking for stream priorities");
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority == Priority::urgent ? greatest : least),
        "creating a stream");
  return {stream, cudaStreamDestroy};
}

Stream borrow_stream(cudaStream_t stream) {
  return {stream, [](cudaStream_t) { return cudaSuccess; }};
}

Event make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "creating an event");
  return Event(event);
}

PinnedMemory allocate_pinned(size_t bytes) {
  if (bytes == 0) return nullptr;
  void* memory = nullptr;
  const cudaError_t status = cudaHostAlloc(&memory, bytes, cudaHostAllocDefault);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw InputError(fmt::format(
        "could not pin {} MiB of host memory for copies to the GPU. Lower --batch, or give the job more memory.",
        ((bytes - 1) >> 20) + 1));
  }
  check(status, "pinning host memory");
  return PinnedMemory(static_cast<std::byte*>(memory));
}

void order(const Stream& first, const Stream& second, const Event& event) {
  check(cudaEventRecord(event.get(), first.get()), "recording an event");
  check(cudaStreamWaitEvent(second.get(), event.get(), cudaEventWaitDefault), "waiting for an event");
}

void copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, const Stream& stream) {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, kind, stream.get()), "copying");
}

}  // namespace tacit::cuda
