// Which GPU a rank gets, and what to tell the user when there is none to be had.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <optional>
#include <string>

#include "engine/communicator.h"

namespace tacit::cuda {

struct Gpu {
  int index = 0;
  cudaDeviceProp properties{};
  std::string caveat;  // As `Backend::caveat`, and the same on all ranks.

  int compute_capability() const { return 10 * properties.major + properties.minor; }
};

// Runs `work`, which makes no collective call, on every rank. All get the message of the first rank's InputError.
std::optional<std::string> first_refusal(Communicator& communicator, const std::function<void()>& work);

// The GPU with this index, or for -1 the local rank's. Every rank calls it, and if any rank has no
// GPU to itself, they all throw the same InputError.
Gpu choose_gpu(Communicator& communicator, int index);

}  // namespace tacit::cuda
