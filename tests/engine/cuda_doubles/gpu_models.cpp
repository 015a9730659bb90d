#include "tests/engine/cuda_doubles/gpu_models.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace tacit::doubles {
namespace {

struct Model {
  int compute_capability;
  const char* name;
  int multiprocessors, blocks_each, threads_each, shared_kib, l2_mib;
  int64_t memory_gib;
  int core_mhz, memory_mhz, bus_bits;
};

constexpr std::array<Model, 8> models{{
    {70, "Tesla V100", 80, 32, 2048, 96, 6, 16, 1530, 877, 4096},
    {75, "Tesla T4", 40, 16, 1024, 64, 4, 15, 1590, 5001, 256},
    {80, "NVIDIA A100-SXM4-80GB", 108, 32, 2048, 163, 40, 79, 1410, 1593, 5120},
    {86, "NVIDIA GeForce RTX 3090", 82, 16, 1536, 99, 6, 23, 1695, 9751, 384},
    {89, "NVIDIA GeForce RTX 4090", 128, 24, 1536, 99, 72, 23, 2520, 10501, 384},
    {90, "NVIDIA H100 80GB HBM3", 132, 32, 2048, 227, 50, 79, 1980, 2619, 5120},
    {100, "NVIDIA B200", 148, 32, 2048, 227, 126, 178, 1965, 3996, 7680},
    {120, "NVIDIA GeForce RTX 5090", 170, 24, 1536, 99, 96, 31, 2407, 14001, 512},
}};

const Model& model_of(int compute_capability) {
  return models.at(std::ranges::find(models, compute_capability, &Model::compute_capability) - models.begin());
}

}  // namespace

std::string gpu_name(int compute_capability) { return fmt::format("Emulated {}", model_of(compute_capability).name); }

std::string cudnn_profile(int compute_capability) {
  const Model& model = model_of(compute_capability);
  return fmt::format(
      R"({{"deviceName": "{}", "deviceVer": {}, "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0,
           "isTccDriver": 0, "supportCoopLaunch": 1, "warpSize": 32, "maxThreadsPerBlock": 1024,
           "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535],
           "multiProcessorCount": {}, "maxCtasPerSM": {}, "maxThreadsPerSM": {},
           "maxRegistersPerSM": 65536, "regsPerBlock": 65536, "maxSharedMemoryPerBlock": 49152,
           "maxSharedMemoryPerBlockOptin": {}, "reservedSharedMemoryPerBlock": {}, "oversizedSharedMemoryPerBlock": 0,
           "l2CacheSize": {}, "totalGlobalMem": {}, "smClockRateKHz": {}, "memClockRateKHz": {},
           "memoryBusWidth": {}, "smCountOrigin": 0}})",
      model.name, 10 * compute_capability, model.multiprocessors, model.blocks_each, model.threads_each,
      model.shared_kib << 10, compute_capability >= 80 ? 1024 : 0, model.l2_mib << 20, model.memory_gib << 30,
      1000 * model.core_mhz, 1000 * model.memory_mhz, model.bus_bits);
}

}  // namespace tacit::doubles
