// Layers on images: convolution by each algorithm that can run it, pooling and standardising.
#include <fmt/core.h>

#include "benchmarks/cpu/families.h"
#include "benchmarks/cpu/harness.h"
#include "benchmarks/cpu/networks.h"
#include "engine/cpu/algorithms.h"

namespace tacit::cpu_benchmark {
namespace {

void add_convolution(const Network& network, const Layer& layer, DType dtype) {
  const int64_t out = ceil_div(layer.side, layer.stride), filters = layer.filters;
  const op::Window window{network.batch,  layer.side, layer.side, layer.channels, layer.size, layer.stride,
                          layer.size / 2, out,        out};
  const int64_t x = window.batch * layer.side * layer.side * layer.channels, pixels = window.batch * out * out;
  const int64_t w = filters * layer.size * layer.size * layer.channels, y = pixels * filters;
  const auto add_pass = [&](const char* pass, auto op, std::array<int64_t, 3> counts, DType result_type) {
    std::get<0>(op.operands()).dtype = dtype;
    for (const std::string_view algorithm : cpu::algorithms_for(op)) {
      const std::string name =
          fmt::format("{}/{}px_{}to{}_{}x{}s{}/{}/{}/{}", network.name, layer.side, layer.channels, filters, layer.size,
                      layer.size, layer.stride, pass, name_of(dtype), algorithm);
      const auto make = [=](Bench& b) {
        return decltype(op){window, filters, b.operand(dtype, counts[0]), b.operand(dtype, counts[1]),
                            b.operand<Out>(result_type, counts[2])};
      };
      add_arithmetic(name, dtype, 2.0 * pixels * w, make, {{cpu::problem_name(op), std::string(algorithm)}});
    }
  };
  add_pass("forward", op::Conv{window, filters}, {x, w, y}, dtype);
  if (layer.channels > 3) add_pass("data_grad", op::ConvDataGrad{window, filters}, {y, w, x}, dtype);
  add_pass("weight_grad", op::ConvWeightGrad{window, filters}, {y, x, w}, f32);
}

void add_max_pool(DType dtype) {
  const op::Window window{32, 112, 112, 64, 3, 2, 1, 56, 56};
  constexpr int64_t x = 32 * 112 * 112 * 64, y = x / 4;
  add_stream(fmt::format("resnet50/max_pool/forward/{}", name_of(dtype)), [=](Bench& b) {
    return op::MaxPool{window, b.operand(dtype, x), b.operand<Out>(dtype, y), b.operand<OptionalOut>(DType::u8, y)};
  });
  add_stream(fmt::format("resnet50/max_pool/grad/{}", name_of(dtype)), [=](Bench& b) {
    return op::MaxPoolGrad{window, b.operand(dtype, y), b.operand(DType::u8, y), b.operand<Out>(dtype, x)};
  });
}

// The ends of ResNet-50, at a batch of 256.
void add_pixels_and_pooling(DType dtype) {
  constexpr int64_t batch = 256, pixels = batch * 224 * 224, features = batch * 2048;
  const auto add_op = [&](const char* name, const MakeOp& make) {
    add_stream(fmt::format("resnet50/{}/{}", name, name_of(dtype)), make);
  };
  add_op("standardize", [=](Bench& b) {
    return op::Standardize{pixels, {1, 2, 3}, {}, b.operand(DType::u8, 3 * pixels), b.operand<Out>(dtype, 3 * pixels)};
  });
  add_op("mean_pool/forward", [=](Bench& b) {
    return op::MeanPool{batch, 49, 2048, b.operand(dtype, 49 * features), b.operand<Out>(f32, features)};
  });
  add_op("mean_pool/grad", [=](Bench& b) {
    return op::MeanPoolGrad{batch, 49, 2048, b.operand(f32, features), b.operand<Out>(dtype, 49 * features)};
  });
}

}  // namespace

void add_image_ops() {
  for (const DType dtype : activation_types) {
    for (const Network& network : networks()) {
      for (const Layer& layer : network.layers) add_convolution(network, layer, dtype);
    }
    add_max_pool(dtype);
    add_pixels_and_pooling(dtype);
  }
}

}  // namespace tacit::cpu_benchmark
