// QuickNet: four plain convolutions, which learn more than a ResNet does in minutes on a CPU. docs/short-runs.md has
// the evidence.
#pragma once

#include "models/trunk.h"

namespace tacit {

struct QuickNet {
  static constexpr int stages = 3;
  double width = 1;        // Scales the channels of every layer but the first.
  bool small_stem = true;  // For images of about 32 pixels. The large one also pools, for about 64.

  int64_t feature_width() const;
  // Standardised images [N, H, W, 3] -> pooled fp32 features [N, F].
  Tensor operator()(const Scope& scope, const Tensor& images) const;
  // The same before the pooling: [N, rows, columns, F], at the activations' precision.
  Tensor last_map(const Scope& scope, const Tensor& images) const;
};

}  // namespace tacit
