// tacit-gpu-profile prints how cuDNN sees this machine's first GPU, to correct tests/engine/cuda_doubles/gpu_models.cpp
// by.
#include <cstdio>
#include <exception>

#include "engine/cuda/cudnn_descriptor.h"

int main() {
  try {
    tacit::cuda::Descriptor profile(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    profile.set(CUDNN_ATTR_DEVICEPROP_DEVICE_ID, int32_t{0});
    profile.finalize("reading the GPU's properties");
    constexpr auto name = CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION;
    const std::vector<char> json = profile.values<char>(name, profile.count(name, CUDNN_TYPE_CHAR));
    std::printf("%.*s\n", static_cast<int>(json.size()), json.data());
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tacit-gpu-profile: %s\n", error.what());
    return 1;
  }
}
