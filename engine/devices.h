#pragma once

#include "engine/backend.h"
#include "engine/communicator.h"
#include "engine/error.h"

namespace tacit {

// The GPU could be used, but for a flag or a variable. That is no reason to take the CPU instead.
class BadGpuSetting : public InputError {
 public:
  using InputError::InputError;
};

// Throws InputError with the remedy if the CUDA module, or a library that it needs, is missing on this machine.
void require_cuda_module();

// Opens this rank's GPU. All ranks call it together, and throw the same InputError if one cannot.
// `stream` is a cudaStream_t of that GPU to borrow, or null.
std::unique_ptr<Backend> load_cuda_backend(Communicator& communicator, const BackendOptions& options,
                                           void* stream = nullptr);

// Our own kernels, one at a time, on memory and a stream that are the caller's. No call waits for the GPU or changes
// the thread's current one.
struct LoneKernels {
  size_t (*scratch_bytes)(const Op& op, int gpu);
  void (*run)(const Op& op, int gpu, void* stream, void* scratch);
  // Whether a kernel on this GPU may touch the address.
  bool (*reaches)(int gpu, const void* address);
};
// Throws as `require_cuda_module` does.
const LoneKernels& load_cuda_kernels();

}  // namespace tacit
