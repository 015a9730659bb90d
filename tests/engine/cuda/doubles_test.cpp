// The doubles are only worth something if they are strict. These are mistakes that they must catch.
#include <cuda_runtime_api.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "engine/cuda/runtime.h"
#include "tests/engine/cuda_doubles/doubles.h"
#include "tests/support/catch.h"

namespace tacit::cuda {
namespace {

struct Bench {
  Bench() { cudaMalloc(&device, 4); }
  ~Bench() { cudaFree(device); }

  void fill(int value, const Stream& on) const { cudaMemsetAsync(device, value, 4, on.get()); }
  void download(const Stream& on) const { copy(pinned.get(), device, 4, cudaMemcpyDeviceToHost, on); }
  int result() const { return static_cast<int>(*pinned); }

  void* device = nullptr;
  Stream first = make_stream(), second = make_stream();
  Event event = make_event();
  PinnedMemory pinned = allocate_pinned(4);
};

TEST_CASE("the doubles keep device memory from the host") {
  doubles::reset();
  const Bench bench;
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  CHECK(write(ends[1], bench.device, 4) == -1);  // The kernel reports what would crash us.
  for (const int end : ends) close(end);
  CHECK(cudaMemcpyAsync(bench.device, ends.data(), 4, cudaMemcpyDeviceToHost, bench.first.get()) != cudaSuccess);
  CHECK(cudaMemcpyAsync(bench.device, ends.data(), 8, cudaMemcpyHostToDevice, bench.first.get()) != cudaSuccess);
  CHECK(cudaMemcpyAsync(bench.device, ends.data(), 4, cudaMemcpyHostToDevice, nullptr) != cudaSuccess);
  CHECK(doubles::record().misuses.size() == 3);
}

TEST_CASE("the doubles run nothing until the host waits, and order streams by events alone") {
  const bool ordered = GENERATE(false, true);
  doubles::reset({.turns = doubles::Turns::newest_stream});
  const Bench bench;
  *bench.pinned = {};
  bench.fill(7, bench.first);
  if (ordered) order(bench.first, bench.second, bench.event);
  bench.download(bench.second);
  CHECK(cudaStreamQuery(bench.second.get()) == cudaErrorNotReady);
  CHECK(bench.result() == 0);
  CHECK(cudaStreamSynchronize(bench.second.get()) == cudaSuccess);
  CHECK(bench.result() == (ordered ? 7 : 0xff));
}

TEST_CASE("the doubles enforce the rules of capture") {
  doubles::reset();
  const Bench bench;
  const auto capture = [&](const std::function<void()>& body,
                           cudaStreamCaptureMode mode = cudaStreamCaptureModeThreadLocal) {
    cudaGraph_t graph = nullptr;
    cudaStreamBeginCapture(bench.first.get(), mode);
    body();
    return cudaStreamEndCapture(bench.first.get(), &graph);
  };
  void* memory = nullptr;
  int pageable = 0;
  const auto allocate = [&] { cudaMalloc(&memory, 4); };
  const auto allocate_elsewhere = [&] { std::thread(allocate).join(); };
  const auto fork = [&] {
    order(bench.first, bench.second, bench.event);
    bench.fill(1, bench.second);
  };
  constexpr cudaError_t spoiled = cudaErrorStreamCaptureInvalidated;

  CHECK(capture(allocate) == spoiled);
  CHECK(capture(allocate_elsewhere) == cudaSuccess);
  CHECK(capture(allocate_elsewhere, cudaStreamCaptureModeGlobal) == spoiled);
  CHECK(capture([&] { cudaStreamSynchronize(bench.first.get()); }) == spoiled);
  CHECK(capture([&] { cudaStreamQuery(bench.first.get()); }) == spoiled);
  CHECK(capture([&] { cudaMemcpyAsync(&pageable, bench.device, 4, cudaMemcpyDeviceToHost, bench.first.get()); }) ==
        spoiled);
  cudaEventRecord(bench.event.get(), bench.second.get());
  CHECK(capture([&] { cudaStreamWaitEvent(bench.first.get(), bench.event.get()); }) == spoiled);
  CHECK(capture(fork) == cudaErrorStreamCaptureUnjoined);
  CHECK(capture([&] {
          fork();
          order(bench.second, bench.first, bench.event);
        }) == cudaSuccess);
  CHECK(cudaEventQuery(bench.event.get()) == cudaErrorCapturedEvent);
}

}  // namespace
}  // namespace tacit::cuda
