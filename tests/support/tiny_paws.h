// A few whole PAWS or SuNCEt steps of a very small network.
#pragma once

#include <optional>

#include "models/architecture.h"
#include "models/resnet.h"
#include "models/wide_resnet.h"
#include "objectives/paws.h"
#include "objectives/suncet.h"
#include "tests/support/tiny_steps.h"

namespace tacit::testing {

struct TinyPaws {
  Trunk trunk = Trunk::of(WideResNet{.blocks = 1, .width = 0.25});
  bool prediction_head = false;
  int64_t supports = 12, batch = 4, side = 8, small_side = 5;  // Images over all ranks.
  int support_views = 2, small_views = 2;
  PawsOptions paws{.supports = {.classes = 3}};
  std::vector<double> prior;
  std::optional<SuncetOptions> suncet;  // In place of PAWS, and without small views. `batch` may then be 0.
  double supervised_weight = 1;
  bool nesterov = false;
  DType precision = DType::f32;
  ProgramOptions program;
  MemorySaving saving;
  uint64_t seed = 0;
  int steps = 3;
  double rate = 0.03;       // Step t uses rate / (t + 1).
  double loss_scale = 256;  // The first, for fp16.
  double kink_margin = 0;

  // Of the supports, and then of the unlabelled images.
  std::vector<TinyView> views() const;
  // The state also holds the last step's gradients, as "last_gradient.*".
  TinyResult run(Backend& backend, Communicator* world = nullptr) const;
};

}  // namespace tacit::testing
