// A few whole MoCo steps of a very small ResNet.
#pragma once

#include "models/resnet.h"
#include "objectives/moco.h"
#include "tests/support/tiny_steps.h"

namespace tacit::testing {

struct TinyMoco {
  ResNet trunk{.blocks = {1, 1, 1, 1}, .bottleneck = false, .width = 0.125, .small_stem = true};
  bool mlp_head = true;
  int64_t batch = 16, side = 12;  // The batch is over all ranks.
  int64_t bands = 0;
  // With frozen statistics the run is gentle: only the head and, under LARS, the last stage's filters train.
  MocoOptions moco{.queue_size = 40, .temperature = 0.2, .bn_groups = 2};
  double key_momentum = 0.9, weight_decay = 1e-2;
  bool nesterov = true;
  DType precision = DType::f32;
  ProgramOptions program;
  int steps = 3;
  double rate = 0.01;       // Step t uses rate / (t + 1).
  double loss_scale = 256;  // The first, for fp16.
  double kink_margin = 0;

  std::vector<TinyView> views() const { return std::vector(2, TinyView{.batch = batch, .side = side, .bands = bands}); }
  TinyResult run(Backend& backend, Communicator* world = nullptr) const;
};

}  // namespace tacit::testing
