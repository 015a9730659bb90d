#include "engine/cuda/lone_kernels.h"

#include <cuda.h>
#include <fmt/core.h>

#include <stdexcept>

#include "engine/cuda/runtime.h"
#include "kernels/cuda/launch.h"

namespace tacit::cuda {
namespace {

// Finds a function of the driver, to which nothing here is linked.
template <class Function>
Function* driver_function(const char* name) {
  void* found = nullptr;
#if CUDART_VERSION >= 12050
  check(cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault, nullptr), "looking into the driver");
#else
  check(cudaGetDriverEntryPoint(name, &found, cudaEnableDefault, nullptr), "looking into the driver");
#endif
  if (found == nullptr) throw std::runtime_error(fmt::format("the NVIDIA driver lacks {}", name));
  return reinterpret_cast<Function*>(found);
}

struct Driver {
  decltype(&cuDeviceGet) device = driver_function<decltype(cuDeviceGet)>("cuDeviceGet");
  decltype(&cuDevicePrimaryCtxRetain) retain =
      driver_function<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain");
  decltype(&cuDevicePrimaryCtxRelease) release =
      driver_function<decltype(cuDevicePrimaryCtxRelease)>("cuDevicePrimaryCtxRelease");
  decltype(&cuCtxPushCurrent) push = driver_function<decltype(cuCtxPushCurrent)>("cuCtxPushCurrent");
  decltype(&cuCtxPopCurrent) pop = driver_function<decltype(cuCtxPopCurrent)>("cuCtxPopCurrent");
};

// Makes a GPU the thread's current one while it lives. Going back by cudaSetDevice would make a context on GPU 0 for a
// thread that has never chosen one, so this pushes and pops the GPU's context instead.
class GpuScope {
 public:
  explicit GpuScope(int gpu) {
    CUcontext context = nullptr;
    CUresult status = driver_.device(&device_, gpu);
    if (status == CUDA_SUCCESS) status = driver_.retain(&context, device_);
    if (status == CUDA_SUCCESS) status = driver_.push(context);
    if (status != CUDA_SUCCESS && context != nullptr) driver_.release(device_);
    check(static_cast<cudaError_t>(status), "selecting the GPU");  // The runtime numbers its errors alike.
  }
  GpuScope(const GpuScope&) = delete;
  GpuScope& operator=(const GpuScope&) = delete;
  ~GpuScope() {
    CUcontext context = nullptr;
    driver_.pop(&context);
    driver_.release(device_);
  }

 private:
  static const Driver& driver() {
    static const Driver functions;
    return functions;
  }

  const Driver& driver_ = driver();
  CUdevice device_ = 0;
};

// By attribute, as cudaGetDeviceProperties would take longer than a kernel.
DeviceTraits traits_of(int gpu) {
  const auto attribute = [gpu](cudaDeviceAttr which) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, gpu), "asking about the GPU");
    return value;
  };
  return {attribute(cudaDevAttrMultiProcessorCount),
          10 * attribute(cudaDevAttrComputeCapabilityMajor) + attribute(cudaDevAttrComputeCapabilityMinor)};
}

}  // namespace

size_t lone_scratch_bytes(const Op& op, int gpu) {
  return std::visit([traits = traits_of(gpu)](const auto& each) { return scratch_bytes(each, traits); }, op);
}

void run_alone(const Op& op, int gpu, void* stream, void* scratch) {
  const Launch launch{static_cast<cudaStream_t>(stream), scratch, traits_of(gpu)};
  const GpuScope scope(gpu);
  std::visit(
      [&]<class T>(const T& each) {
        if constexpr (HasKernel<T>) {
          run(each, launch);
        } else {
          throw std::invalid_argument(fmt::format("{} has no kernel of ours", name_of(op)));
        }
      },
      op);
}

bool reaches(int gpu, const void* address) {
  traits_of(gpu);  // Starts the runtime, and with it the driver.
  const GpuScope scope(gpu);
  cudaPointerAttributes memory{};
  check(cudaPointerGetAttributes(&memory, address), "asking where an array lies");
  return memory.type == cudaMemoryTypeDevice ? memory.device == gpu : memory.type != cudaMemoryTypeUnregistered;
}

}  // namespace tacit::cuda
