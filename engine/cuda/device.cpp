#include "engine/cuda/device.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "engine/error.h"

namespace tacit::cuda {
namespace {

using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;

// Libraries take memory during the first step: kernels as they are loaded, and the buffers of NCCL's other algorithms.
constexpr size_t library_reserve = size_t{512} << 20;
constexpr size_t nccl_reserve = size_t{512} << 20;

size_t unused_bytes() {
  size_t unused = 0, total = 0;
  check(cudaMemGetInfo(&unused, &total), "asking for free memory");
  return unused;
}

bool is_ready(cudaError_t status) {
  if (status == cudaErrorNotReady) {
    cudaGetLastError();
    return false;
  }
  check(status, "running a step");
  return true;
}

}  // namespace

Device::Device(Communicator& communicator, Gpu gpu, const BackendOptions& options, cudaStream_t borrowed)
    : communicator_(communicator),
      gpu_(std::move(gpu)),
      traits_{gpu_.properties.multiProcessorCount, gpu_.compute_capability(), options.tensor_cores},
      tf32_(options.tf32),
      stream_(borrowed != nullptr ? borrow_stream(borrowed) : make_stream()) {
  if (options.speedups.second_stream) second_stream_ = make_stream();
  if (options.speedups.merged_sums) arrivals_ = allocate_zeros(traits_.split_blocks() * sizeof(uint32_t));
}

// The ranks have just met, so a collective that does not end now is the fault of their links, and not of a slow rank.
void Device::greet_peers() {
  constexpr int64_t count = 1 << 16;
  const Buffer zeros = allocate_zeros(count * sizeof(float));
  Collectives& nccl = collectives();
  nccl.run(op::AllReduce{count, false, {{{zeros.get(), DType::f32}}}});
  finish();
  nccl.mark_links_proven();
}

Launch Device::fork() {
  if (second_stream_) order(stream_, *second_stream_, forked_);
  unjoined_ = second_stream_.has_value();
  return {second_stream().get(), nullptr, traits_};
}

void Device::join() {
  if (std::exchange(unjoined_, false)) order(second_stream(), stream_, joined_);
}

void Device::make_current() const { check(cudaSetDevice(gpu_.index), "selecting the GPU"); }

size_t Device::free_bytes() const {
  const size_t unused = unused_bytes();
  return unused - std::min(unused, library_reserve + (collectives_ ? nccl_reserve : 0));
}

Buffer Device::allocate(size_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, std::max<size_t>(bytes, 1));
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw InputError(fmt::format(
        "GPU {} ({}) has {} MiB free, and {} MiB more are needed. Lower --batch, or see in nvidia-smi what else holds "
        "its memory.",
        gpu_.index, gpu_.properties.name, unused_bytes() >> 20, ((bytes - 1) >> 20) + 1));
  }
  check(status, "allocating memory");
  return {static_cast<std::byte*>(memory), [this](std::byte* allocation) {
            settle();  // cudaFree would wait too, but with no deadline.
            cudaFree(allocation);
          }};
}

Buffer Device::allocate_zeros(size_t bytes) {
  Buffer memory = allocate(bytes);
  check(cudaMemsetAsync(memory.get(), 0, bytes, stream_.get()), "filling memory");
  return memory;
}

Buffer Device::allocate_feed(size_t bytes) {
  PinnedMemory memory = allocate_pinned(std::max<size_t>(bytes, 1));
  feed_memory_[memory.get()] = bytes;
  return {memory.release(), [this](std::byte* allocation) {
            settle();  // The step that follows an upload ends after it.
            feed_memory_.erase(allocation);
            cudaFreeHost(allocation);
          }};
}

bool Device::is_feed_memory(const std::byte* address) const {
  const auto after = feed_memory_.upper_bound(address);
  return after != feed_memory_.begin() && address < std::prev(after)->first + std::prev(after)->second;
}

Collectives& Device::collectives() {
  if (!collectives_) collectives_.emplace(communicator_, stream_, gpu_.caveat);
  return *collectives_;
}

void Device::join_collectives() {
  if (collectives_) collectives_->join();
}

std::shared_ptr<GraphExec> Device::capture(const std::function<void()>& enqueue) {
  // In the global mode, an allocation by any other thread of the process would spoil the capture.
  check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal), "starting to capture a graph");
  std::exception_ptr failure;
  try {
    enqueue();
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t captured = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream_.get(), &captured);
  const Graph graph(captured);
  if (failure) std::rethrow_exception(failure);
  check(status, "capturing a graph (--no-graphs avoids this)");

  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiateWithFlags(&executable, graph.get(), cudaGraphInstantiateFlagUseNodePriority),
        "instantiating a graph (--no-graphs avoids this)");
  auto shared = std::make_shared<GraphExec>(executable);
  std::erase_if(graphs_, [](const auto& earlier) { return earlier.expired(); });
  graphs_.push_back(shared);
  return shared;
}

void Device::wait(const Event& event) {
  wait_until([&] { return cudaEventQuery(event.get()); });
}

void Device::finish() {
  wait_until([&] { return cudaStreamQuery(stream_.get()); });
}

void Device::settle() noexcept {
  try {
    make_current();
    // The peers know nothing of an exception on this rank, and may never reach its collectives.
    if (std::uncaught_exceptions() > 0 && !is_ready(cudaStreamQuery(stream_.get()))) abort_collectives();
    finish();
  } catch (const std::exception&) {
    abort_collectives();
  }
}

void Device::wait_until(const std::function<cudaError_t()>& query) {
  try {
    poll([&](Seconds waited) {
      const bool ready = is_ready(query());
      // Also when ready: an aborted collective ends too, and leaves rubbish.
      if (collectives_) collectives_->require_progress(ready ? Seconds() : waited);
      return ready;
    });
  } catch (...) {
    abort_collectives();
    throw;
  }
}

void Device::abort_collectives() noexcept {
  if (!collectives_) return;
  for (const auto& weak : graphs_) {
    if (const auto graph = weak.lock()) graph->reset();
  }
  collectives_->abort();
}

}  // namespace tacit::cuda
