// The double of the CUDA runtime.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "tests/engine/cuda_doubles/gpu_models.h"
#include "tests/engine/cuda_doubles/machine.h"

using namespace tacit::doubles;

namespace {

struct Event {
  int gpu;
  bool timed;
  Tasks follows;
  std::shared_ptr<Capture> capture;  // The one it was last recorded in.
  std::shared_ptr<double> time;
};

struct Graph {
  Tasks tasks;
};

struct GraphExec {
  int gpu;
  Tasks tasks;
};

thread_local cudaError_t last_error = cudaSuccess;

template <class Body>
cudaError_t api(const char* call, const Body& body) {
  const cudaError_t status = serve(call, cudaErrorUnknown, body);
  if (status != cudaSuccess) last_error = status;
  return status;
}

Handles& handles() { return machine().handles; }
Scheduler& scheduler() { return machine().scheduler; }

cudaError_t progress(int gpu, bool done) {
  if (scheduler().faulted(gpu)) return cudaErrorLaunchFailure;
  return done ? cudaSuccess : cudaErrorNotReady;
}

std::shared_ptr<Stream> stream_to_wait_for(cudaStream_t handle) {
  auto stream = handles().get<Stream>(handle);
  require_in_capture(!stream->capture, stream->capture.get(), "a capturing stream cannot be waited for",
                     cudaErrorStreamCaptureUnsupported);
  return stream;
}

cudaError_t allocate(void** address, size_t bytes, int place, size_t capacity) {
  scheduler().require_no_capture();
  require(bytes > 0, "an empty allocation gives a null pointer");
  if (bytes > capacity - machine().memory.bytes_in(place)) return cudaErrorMemoryAllocation;
  ++machine().record.allocations;
  *address = machine().memory.allocate(place, bytes);
  return cudaSuccess;
}

void release(void* address, int place) {
  scheduler().require_no_capture();
  scheduler().block_on_gpu(current_gpu());
  machine().memory.release(place, address);
}

}  // namespace

// ---- Devices and errors ----

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorLaunchFailure ? "unspecified launch failure" : "refused by the test double";
}

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  return api(__func__, [&] { *driverVersion = machine().settings.driver_version; });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return api(__func__, [&] {
    if (machine().settings.driver_version / 1000 < CUDART_VERSION / 1000) return cudaErrorInsufficientDriver;
    *count = visible_gpus();
    return *count == 0 ? cudaErrorNoDevice : cudaSuccess;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  return api(__func__, [&] {
    const Settings& settings = machine().settings;
    *prop = {};
    prop->uuid.bytes[15] = static_cast<char>(1 + machine_gpu(device));
    gpu_name(settings.compute_capability).copy(prop->name, sizeof prop->name - 1);
    prop->major = settings.compute_capability / 10;
    prop->minor = settings.compute_capability % 10;
    prop->totalGlobalMem = settings.gpu_bytes;
    prop->multiProcessorCount = 4;  // Grids scale with it, and each emulated thread costs time.
  });
}

cudaError_t cudaSetDevice(int device) {
  return api(__func__, [&] { select_gpu(device); });
}

cudaError_t cudaGetDevice(int* device) {
  return api(__func__, [&] {
    for (*device = 0; machine_gpu(*device) != current_gpu();) ++*device;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  cudaDeviceProp gpu;
  if (const cudaError_t status = cudaGetDeviceProperties(&gpu, device); status != cudaSuccess) return status;
  return api(__func__, [&] {
    const std::map<cudaDeviceAttr, int> known{{cudaDevAttrMultiProcessorCount, gpu.multiProcessorCount},
                                              {cudaDevAttrComputeCapabilityMajor, gpu.major},
                                              {cudaDevAttrComputeCapabilityMinor, gpu.minor}};
    require(known.contains(attr), "the double lacks this attribute");
    *value = known.at(attr);
  });
}

// ---- Memory ----

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* ptr) {
  return api(__func__, [&] {
    const int place = machine().memory.place_of(ptr, 1);
    *attributes = {.type = place == Memory::pinned ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered};
    for (int device = 0; device < visible_gpus(); ++device) {
      if (machine_gpu(device) == place) *attributes = {.type = cudaMemoryTypeDevice, .device = device};
    }
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return api(__func__, [&] {
    *total = machine().settings.gpu_bytes;
    *free = *total - machine().memory.bytes_in(current_gpu());
  });
}

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return api(__func__, [&] { return allocate(devPtr, size, current_gpu(), machine().settings.gpu_bytes); });
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned /*flags*/) {
  return api(__func__, [&] { return allocate(pHost, size, Memory::pinned, machine().settings.pinnable_bytes); });
}

cudaError_t cudaFree(void* devPtr) {
  return api(__func__, [&] { release(devPtr, current_gpu()); });
}

cudaError_t cudaFreeHost(void* ptr) {
  return api(__func__, [&] { release(ptr, Memory::pinned); });
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind, cudaStream_t stream) {
  return api(__func__, [&] {
    const auto queue = usable_stream(stream);
    const int to = machine().memory.place_of(dst, count), from = machine().memory.place_of(src, count);
    require(kind != cudaMemcpyHostToHost && kind != cudaMemcpyDefault &&
                (kind == cudaMemcpyDeviceToHost ? to < 0 : to == queue->gpu) &&
                (kind == cudaMemcpyHostToDevice ? from < 0 : from == queue->gpu),
            "the direction does not match the pointers", cudaErrorInvalidMemcpyDirection);
    if (kind == cudaMemcpyHostToDevice) machine().record.bytes_up += static_cast<int64_t>(count);
    if (kind == cudaMemcpyDeviceToHost) machine().record.bytes_down += static_cast<int64_t>(count);
    if (machine().settings.idle) {
      if (kind == cudaMemcpyDeviceToHost) std::memset(dst, 0x3f, count);
      return;
    }
    scheduler().submit(*queue, {.work = [=] { std::memcpy(dst, src, count); }});
    if (to != Memory::pageable && from != Memory::pageable) return;

    // With pageable memory the host may be held until the stream drains, and always is for a download.
    const Tasks copy = stream_to_wait_for(stream)->last;
    if (to == Memory::pageable) return scheduler().block_on(copy);
    const auto* bytes = static_cast<const std::byte*>(src);
    copy[0]->work = [dst, staged = std::vector(bytes, bytes + count)] {
      std::memcpy(dst, staged.data(), staged.size());
    };
    scheduler().block_on(Tasks(copy[0]->after));
  });
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  return api(__func__, [&] {
    machine().memory.require_on_gpu(current_gpu(), devPtr, count, 1);
    if (machine().settings.idle) return;
    scheduler().submit(*usable_stream(stream), {.work = [=] { std::memset(devPtr, value, count); }});
  });
}

// ---- Streams ----

cudaError_t cudaDeviceGetStreamPriorityRange(int* leastPriority, int* greatestPriority) {
  *leastPriority = 0;
  *greatestPriority = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned flags, int /*priority*/) {
  return api(__func__, [&] {
    require(flags == cudaStreamNonBlocking, "a blocking stream is tied to the legacy stream");
    *pStream = handles().add<cudaStream_t>(scheduler().new_stream(current_gpu()));
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return api(__func__, [&] { handles().remove<Stream>(stream); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return api(__func__, [&] {
    const auto queue = stream_to_wait_for(stream);
    return progress(queue->gpu, scheduler().query(queue->last));
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return api(__func__, [&] {
    const auto queue = stream_to_wait_for(stream);
    scheduler().block_on(queue->last);
    return progress(queue->gpu, true);
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return api(__func__, [&] {
    const auto queue = handles().get<Stream>(stream);
    const auto mark = handles().get<Event>(event);
    require(!mark->capture || !mark->capture->ended, "the event belongs to a capture that has ended");
    if (mark->capture && !queue->capture) scheduler().join_capture(queue, mark->capture);
    require_in_capture(queue->capture == mark->capture, queue->capture.get(),
                       "a capture cannot wait for work outside it", cudaErrorStreamCaptureIsolation);
    for (const auto& task : mark->follows) {
      if (std::ranges::count(queue->last, task) == 0) queue->last.push_back(task);
    }
  });
}

// ---- Events ----

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return api(__func__, [&] {
    *event =
        handles().add<cudaEvent_t>(std::make_shared<Event>(Event{current_gpu(), !(flags & cudaEventDisableTiming)}));
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return api(__func__, [&] { handles().remove<Event>(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return api(__func__, [&] {
    const auto queue = handles().get<Stream>(stream);
    const auto mark = handles().get<Event>(event);
    require(mark->gpu == queue->gpu, "the event is another GPU's", cudaErrorInvalidResourceHandle);
    if (mark->timed) {
      mark->time = std::make_shared<double>(-1);
      scheduler().submit(*queue, {.work = [time = mark->time, gpu = mark->gpu] { *time = scheduler().clock(gpu); }});
    }
    mark->follows = queue->last;
    mark->capture = queue->capture;
    if (!queue->capture) return;
    // An ended capture's tasks, and what they retain, must not live on in an event.
    queue->capture->on_end.emplace_back([mark] { mark->follows.clear(); });
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return api(__func__, [&] {
    const auto mark = handles().get<Event>(event);
    require_in_capture(!mark->capture, mark->capture.get(), "the event was recorded in a capture",
                       cudaErrorCapturedEvent);
    return progress(mark->gpu, scheduler().query(mark->follows));
  });
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  return api(__func__, [&] {
    const auto from = handles().get<Event>(start)->time, to = handles().get<Event>(end)->time;
    require(from && to, "an event is untimed or was never recorded", cudaErrorInvalidResourceHandle);
    require(*from >= 0 && *to >= 0, "an event has not happened yet", cudaErrorNotReady);
    ++machine().record.timings;
    *ms = static_cast<float>(*to - *from);
  });
}

// ---- Graphs ----

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return api(__func__, [&] { scheduler().begin_capture(usable_stream(stream), mode); });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  return api(__func__, [&] {
    *pGraph = nullptr;
    *pGraph =
        handles().add<cudaGraph_t>(std::make_shared<Graph>(Graph{scheduler().end_capture(*usable_stream(stream))}));
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  return api(__func__, [&] {
    ++machine().record.allocations;
    *pGraphExec = handles().add<cudaGraphExec_t>(
        std::make_shared<GraphExec>(GraphExec{current_gpu(), handles().get<Graph>(graph)->tasks}));
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return api(__func__, [&] {
    const auto graph = handles().get<GraphExec>(graphExec);
    const auto queue = usable_stream(stream);
    require(graph->gpu == queue->gpu && !queue->capture, "the stream is capturing, or is another GPU's");
    ++machine().record.graph_launches;
    scheduler().replay(*queue, graph->tasks);
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return api(__func__, [&] { handles().remove<Graph>(graph); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  return api(__func__, [&] { handles().remove<GraphExec>(graphExec); });
}
