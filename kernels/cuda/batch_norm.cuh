// What batch norm's summing and applying passes share: their tables, and ReLU's mask.
#pragma once

#include "kernels/cuda/channels.cuh"
#include "kernels/ops/batch_norm.h"
#include "kernels/ops/gpu_fusions.h"

namespace tacit::cuda {

// A channel's two entries in a table of [segments, 2, channels].
template <class Float>
struct Entry {
  Float &first, &second;
};

template <class Table>
__device__ __forceinline__ auto entry(const Table& table, const op::Segments& segments, int64_t segment,
                                      int64_t channel) {
  auto* first = table.template as<float>() + 2 * segment * segments.channels + channel;
  return Entry<std::remove_pointer_t<decltype(first)>>{*first, first[segments.channels]};
}

__device__ __forceinline__ uint32_t load_mask(const In& mask, int64_t pack) {
  return mask ? mask.as<uint8_t>()[pack] : 0xffU;
}

__device__ __forceinline__ float masked(float value, uint32_t mask, int i) {
  return (mask >> i & 1U) != 0 ? value : 0.F;
}

}  // namespace tacit::cuda
