// A few whole SimCLR steps of a very small ResNet, under any optimiser.
#pragma once

#include "tests/support/tiny_steps.h"

namespace tacit::testing {

struct TinySimclr {
  int64_t batch = 12, side = 10;  // The batch is over all ranks.
  int view_count = 2;
  int bn_groups = 1;
  OptimizerOptions optimizer{.trust = 0.02, .rule = decay_weights(1e-2, true)};
  // Adds a moving average, "teacher.*". In step t, its momentum is 1 - 1 / (t + 2), and the decay is multiplied by t
  // + 1.
  bool scheduled = false;
  DType precision = DType::f32;
  ProgramOptions program;
  int steps = 3;
  double rate = 0.1;        // Step t uses rate / (t + 1).
  double loss_scale = 256;  // The first, for fp16.
  double kink_margin = 0;

  std::vector<TinyView> views() const { return std::vector(view_count, TinyView{batch, side}); }
  TinyResult run(Backend& backend, Communicator* world = nullptr) const;
};

}  // namespace tacit::testing
