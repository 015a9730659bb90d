// The variants of a ResNet that have its very tensors, as --arch-options has them.
#include "models/arch_options.h"
#include "models/resnet.h"

namespace tacit {
namespace {

constexpr std::array<std::string_view, 2> stem_pool_names{"none", "max"}, stem_activation_names{"none", "relu"};
constexpr std::array<std::string_view, 2> strided_layer_names{"3x3", "1x1"};

}  // namespace

ResNet ResNet::with(std::string_view details) const {
  ResNet net = *this;
  ArchOptions options(details);
  net.stem.padding = options.number("stem-padding", stem.padding, stem.size / 2, stem.size);
  net.stem.stride = options.number("stem-stride", stem.stride, 1, 2);
  net.stem.pooled = options.choice("stem-pool", stem.pooled, stem_pool_names);
  net.stem.relu = options.choice("stem-activation", stem.relu, stem_activation_names);
  net.last_stride = options.number("last-stride", last_stride, 1, 2);
  if (bottleneck) net.stride_on_1x1 = options.choice("stride-on", stride_on_1x1, strided_layer_names);
  options.require_all_taken("this ResNet");
  return net;
}

std::string ResNet::details() const {
  const ResNet plain{.small_stem = small_stem};
  std::vector<std::string> stated;
  const auto state = [&](std::string_view key, const auto& value, bool unusual) {
    if (unusual) stated.push_back(fmt::format("{}={}", key, value));
  };
  state("stem-padding", stem.padding, stem.padding != plain.stem.padding);
  state("stem-stride", stem.stride, stem.stride != plain.stem.stride);
  state("stem-pool", stem_pool_names[stem.pooled ? 1 : 0], stem.pooled != plain.stem.pooled);
  state("stem-activation", stem_activation_names[0], !stem.relu);
  state("last-stride", last_stride, last_stride != plain.last_stride);
  state("stride-on", strided_layer_names[1], stride_on_1x1);
  return fmt::format("{}", fmt::join(stated, ","));
}

}  // namespace tacit
