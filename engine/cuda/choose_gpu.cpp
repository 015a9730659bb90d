#include "engine/cuda/choose_gpu.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <vector>

#include "engine/error.h"

namespace tacit::cuda {
namespace {

constexpr int runtime_major = CUDART_VERSION / 1000;
constexpr int oldest_capability = 75;

// Any driver of the runtime's major version will do.
std::string driver_needed() {
  if (runtime_major == 12) return "525";
  if (runtime_major == 13) return "580";
  return fmt::format("for CUDA {}", runtime_major);
}

// CUDA gives one status both for a missing driver and for an old one.
std::string explain_insufficient_driver() {
  int version = 0;
  cudaDriverGetVersion(&version);
  if (version == 0) {
    return fmt::format(
        "no NVIDIA driver was found. Install driver {} or later (in a container, start it with --gpus all), or use "
        "--device cpu.",
        driver_needed());
  }
  return fmt::format(
      "the NVIDIA driver is too old: it supports CUDA {}.{}, and tacit was built with CUDA {}. Install driver {} or "
      "later, rebuild with an older toolkit, or use --device cpu.",
      version / 1000, version % 1000 / 10, runtime_major, driver_needed());
}

int count_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) throw InputError(explain_insufficient_driver());
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
    throw InputError("the NVIDIA driver shows no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES, or use --device cpu.");
  }
  if (status != cudaSuccess) {
    throw InputError(fmt::format("CUDA could not start: {}. Check that nvidia-smi works, or use --device cpu.",
                                 cudaGetErrorString(status)));
  }
  return count;
}

Gpu open_gpu(int index, int local_rank) {
  const int count = count_gpus();
  if (index >= count) {
    throw InputError(fmt::format("there is no GPU {}: the last one visible is {}. Name one that exists, or none.",
                                 index, count - 1));
  }
  // SLURM may show each rank only its own GPU, as number 0. A GPU taken twice is caught later.
  Gpu gpu{.index = index >= 0 ? index : local_rank % count};
  cudaError_t status = cudaGetDeviceProperties(&gpu.properties, gpu.index);
  if (status == cudaSuccess && gpu.compute_capability() < oldest_capability) {
    throw InputError(
        fmt::format("{} has compute capability {}.{}, and tacit needs 7.5. Use a later GPU, or --device cpu.",
                    gpu.properties.name, gpu.properties.major, gpu.properties.minor));
  }
  if (status == cudaSuccess) status = cudaSetDevice(gpu.index);
  if (status != cudaSuccess) {
    throw InputError(fmt::format("GPU {} cannot be used: {}. See in nvidia-smi what holds it, or name another.",
                                 gpu.index, cudaGetErrorString(status)));
  }
  return gpu;
}

template <class T>
std::vector<T> from_all(Communicator& communicator, const T& mine) {
  std::vector<T> all(communicator.ranks().count);
  communicator.all_gather(std::as_bytes(std::span(&mine, 1)), reinterpret_cast<std::byte*>(all.data()));
  return all;
}

// What each rank tells the others.
struct Claim {
  cudaUUID_t gpu;
  bool sees_no_peer;  // Of those on its machine.
};

void require_a_gpu_each(const std::vector<Claim>& claims, bool by_index) {
  for (size_t rank = 0; rank < claims.size(); ++rank) {
    for (size_t earlier = 0; earlier < rank; ++earlier) {
      if (std::memcmp(&claims[earlier].gpu, &claims[rank].gpu, sizeof(cudaUUID_t)) != 0) continue;
      throw InputError(
          fmt::format("--device cuda: ranks {} and {} would share a GPU, and each needs its own. {}", earlier, rank,
                      by_index ? "Leave out the GPU's index, and each rank takes the next."
                               : "There are more ranks than GPUs on their machine: start one rank for each GPU."));
    }
  }
}

}  // namespace

std::optional<std::string> first_refusal(Communicator& communicator, const std::function<void()>& work) {
  std::array<char, 400> mine{};
  try {
    work();
  } catch (const InputError& error) {
    std::string_view(error.what()).copy(mine.data(), mine.size() - 1);
  }
  const std::vector messages = from_all(communicator, mine);
  for (size_t rank = 0; rank < messages.size(); ++rank) {
    if (messages[rank][0] == '\0') continue;
    return (messages.size() > 1 ? fmt::format("on rank {}, ", rank) : "") + messages[rank].data();
  }
  return std::nullopt;
}

Gpu choose_gpu(Communicator& communicator, int index) {
  Gpu gpu;
  Claim mine{};
  const auto refusal = first_refusal(communicator, [&] {
    gpu = open_gpu(index, communicator.local_ranks().rank);
    mine = {gpu.properties.uuid, communicator.local_ranks().count > 1 && count_gpus() == 1};
  });
  if (refusal) throw InputError("--device cuda: " + *refusal);
  const std::vector<Claim> claims = from_all(communicator, mine);
  require_a_gpu_each(claims, index >= 0);
  if (std::ranges::any_of(claims, &Claim::sees_no_peer)) {
    gpu.caveat =
        "ranks on one machine each see only their own GPU, so NCCL may fail or take a slow route between them. Let "
        "every rank see all: with Slurm, use --gpus-per-node or add --gpu-bind=none; otherwise give all ranks one "
        "CUDA_VISIBLE_DEVICES.";
  }
  return gpu;
}

}  // namespace tacit::cuda
