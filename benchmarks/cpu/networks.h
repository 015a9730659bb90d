// The networks on whose shapes convolutions and batch norm are timed.
#pragma once

#include <cstdint>
#include <vector>

namespace tacit::cpu_benchmark {

// A convolution on a square image.
struct Layer {
  int64_t side, channels, filters, size, stride;
};

struct Network {
  const char* name;
  int64_t batch, groups;      // Batch norm cuts the batch into `groups`.
  std::vector<Layer> layers;  // One of each shape.
};

std::vector<Network> networks();

}  // namespace tacit::cpu_benchmark
