#include "benchmarks/cpu/networks.h"

#include "kernels/dtype.h"

namespace tacit::cpu_benchmark {
namespace {

std::vector<Layer> resnet18(int64_t width, int64_t side) {
  std::vector<Layer> layers{{side, 3, width, 3, 1}, {side, width, width, 3, 1}};
  for (int stage = 1; stage < 4; ++stage, width *= 2, side = ceil_div(side, 2)) {
    layers.insert(layers.end(), {{side, width, 2 * width, 3, 2},
                                 {side, width, 2 * width, 1, 2},
                                 {ceil_div(side, 2), 2 * width, 2 * width, 3, 1}});
  }
  return layers;
}

std::vector<Layer> resnet50() {
  std::vector<Layer> layers{{224, 3, 64, 7, 2}};
  for (int64_t side = 56, width = 64; side >= 7; side /= 2, width *= 2) {
    if (width > 64) {
      layers.insert(
          layers.end(),
          {{2 * side, 2 * width, width, 1, 1}, {2 * side, width, width, 3, 2}, {2 * side, 2 * width, 4 * width, 1, 2}});
    }
    layers.insert(layers.end(),
                  {{side, 4 * width, width, 1, 1}, {side, width, width, 3, 1}, {side, width, 4 * width, 1, 1}});
  }
  return layers;
}

}  // namespace

std::vector<Network> networks() {
  return {{"resnet18", 128, 1, resnet18(64, 32)},
          {"narrow32", 256, 4, resnet18(16, 32)},
          {"narrow28", 256, 4, resnet18(16, 28)},
          {"resnet50", 32, 1, resnet50()}};
}

}  // namespace tacit::cpu_benchmark
