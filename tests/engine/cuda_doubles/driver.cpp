// The double of the few driver functions that are asked for by name.
#include <cuda.h>

#include "tests/engine/cuda_doubles/machine.h"

using namespace tacit::doubles;

namespace {

struct Context {
  int device;
};

CUresult get_device(CUdevice* device, int ordinal) {
  return serve("cuDeviceGet", CUDA_ERROR_INVALID_DEVICE, [&] {
    machine_gpu(ordinal);
    *device = ordinal;
  });
}

// A handle for each retain, so that one that is not released shows as a leak.
thread_local std::vector<CUcontext> retained;

CUresult retain(CUcontext* context, CUdevice device) {
  return serve("cuDevicePrimaryCtxRetain", CUDA_ERROR_INVALID_DEVICE, [&] {
    *context = retained.emplace_back(machine().handles.add<CUcontext>(std::make_shared<Context>(Context{device})));
  });
}

CUresult release(CUdevice device) {
  return serve("cuDevicePrimaryCtxRelease", CUDA_ERROR_INVALID_CONTEXT, [&] {
    require(!retained.empty() && machine().handles.get<Context>(retained.back())->device == device,
            "it is not retained");
    machine().handles.remove<Context>(retained.back());
    retained.pop_back();
  });
}

CUresult push(CUcontext context) {
  return serve("cuCtxPushCurrent", CUDA_ERROR_INVALID_CONTEXT,
               [&] { push_gpu(machine().handles.get<Context>(context)->device); });
}

CUresult pop(CUcontext* /*context*/) { return serve("cuCtxPopCurrent", CUDA_ERROR_INVALID_CONTEXT, pop_gpu); }

cudaError_t find_function(const std::string& symbol, void** function) {
  const std::map<std::string, void*> known{{"cuDeviceGet", reinterpret_cast<void*>(get_device)},
                                           {"cuDevicePrimaryCtxRetain", reinterpret_cast<void*>(retain)},
                                           {"cuDevicePrimaryCtxRelease", reinterpret_cast<void*>(release)},
                                           {"cuCtxPushCurrent", reinterpret_cast<void*>(push)},
                                           {"cuCtxPopCurrent", reinterpret_cast<void*>(pop)}};
  *function = known.contains(symbol) ? known.at(symbol) : nullptr;
  return cudaSuccess;
}

}  // namespace

#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** funcPtr, unsigned /*cudaVersion*/,
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*driverStatus*/) {
  return find_function(symbol, funcPtr);
}
#else
cudaError_t cudaGetDriverEntryPoint(const char* symbol, void** funcPtr, unsigned long long /*flags*/,
                                    cudaDriverEntryPointQueryResult* /*driverStatus*/) {
  return find_function(symbol, funcPtr);
}
#endif
