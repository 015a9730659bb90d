// What libtacit_cuda.so exports.
#include "engine/cuda/backend.h"
#include "engine/cuda/lone_kernels.h"

extern "C" tacit::Backend* tacit_make_cuda_backend(tacit::Communicator& communicator,
                                                   const tacit::BackendOptions& options, void* stream) {
  return tacit::cuda::make_backend(communicator, options, stream).release();
}

extern "C" const tacit::LoneKernels tacit_cuda_kernels{tacit::cuda::lone_scratch_bytes, tacit::cuda::run_alone,
                                                       tacit::cuda::reaches};
