#pragma once

#include "engine/backend.h"
#include "engine/communicator.h"
#include "kernels/cuda/launch.h"

namespace tacit {

// Runs the CUDA kernels in the emulator, on host memory that is full of NaNs when allocated.
// The reference stands in for cuDNN and cuBLASLt.
std::unique_ptr<Backend> make_emulated_backend(Communicator& communicator, const cuda::DeviceTraits& device,
                                               bool merged_sums);

}  // namespace tacit
