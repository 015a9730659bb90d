// A few whole steps in which a very small ResNet learns from a frozen Vision Transformer, or from stored features.
#pragma once

#include "tests/support/tiny_steps.h"

namespace tacit::testing {

struct TinyDistill {
  enum class Targets : uint8_t { stored, features, patches };

  Targets targets = Targets::features;
  int64_t batch = 6;  // Over all ranks.
  // With a larger epsilon than its own, AdamW does not turn a gradient that is only rounding into a whole step.
  OptimizerOptions optimizer{
      .kind = OptimizerOptions::Kind::adamw, .epsilon = 1e-3, .clip_norm = 0.02, .rule = decay_weights(0.3)};
  DType precision = DType::f32;
  ProgramOptions program;
  MemorySaving saving;
  int steps = 3;
  double rate = 0.003;      // Step t uses rate / (t + 1).
  double loss_scale = 256;  // The first, for fp16.
  double kink_margin = 0;

  // The student's, whose last map is 2 x 3, and the teacher's, which has 3 x 4 patches.
  std::vector<TinyView> views() const { return {{batch, 10, 0, 18}, {batch, 24, 0, 32}}; }
  // The one per-step input is any stored features. `fed` also has the teacher's weights, as "encoder.*".
  TinyResult run(Backend& backend, Communicator* world = nullptr) const;
};

}  // namespace tacit::testing
