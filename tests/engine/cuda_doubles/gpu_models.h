// The GPUs that the doubles can pretend to be, from NVIDIA's data sheets.
#pragma once

#include <string>

namespace tacit::doubles {

std::string gpu_name(int compute_capability);

// The JSON with which cuDNN plans for a GPU that is not there. `tacit-gpu-profile` prints a real GPU's.
std::string cudnn_profile(int compute_capability);

}  // namespace tacit::doubles
