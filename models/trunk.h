// Any of the networks that turn images into features.
#pragma once

#include <variant>

#include "models/resnet.h"
#include "models/sphere_net.h"
#include "models/wide_resnet.h"

namespace tacit {

struct Trunk {
  std::variant<ResNet, WideResNet, SphereNet> network;

  // "resnet50", "resnet50w2" for twice its channels, "wide_resnet28w2" with any depth and widening, or "spherenet20".
  // Only ResNets have a choice of stem. Throws InputError.
  static Trunk named(std::string_view name, double width = 1, bool small_stem = false);

  // With suncet's slip: a WideResNet's last running statistics keep 1% of themselves at each update, and not 90%.
  Trunk as_in_suncet() const;

  int64_t feature_width() const;
  // They are called "layer1" and so on.
  int stages() const;
  // Standardised images [N, H, W, 3] -> pooled fp32 features [N, F].
  Tensor operator()(const Scope& scope, const Tensor& images) const;
};

}  // namespace tacit
