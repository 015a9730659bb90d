// A few whole steps of BYOL, MoCo v3 or DINO, on a very small ResNet under LARS or a very small ViT under AdamW.
#pragma once

#include "tests/support/tiny_steps.h"

namespace tacit::testing {

// At step t, the teacher's momentum is 1 - 1 / (t + 2). DINO clips each tensor, holds its prototypes at step 0, and has
// a teacher's temperature of 0.05 + 0.01 t. Its ViT has Sinkhorn and drop path, and its ResNet a centre.
struct TinyMomentum {
  enum class Method : uint8_t { byol, moco_v3, dino };
  Method method;
  bool vit = false;
  int64_t batch = 12, side = 12;  // The batch is over all ranks.
  int bn_groups = 1;
  DType precision = DType::f32;
  ProgramOptions program;
  MemorySaving saving;
  int steps = 3;
  double loss_scale = 256;  // The first, for fp16.
  double kink_margin = 0;

  std::vector<TinyView> views() const;
  // The per-step inputs of DINO's ViT are the temperature, and then each view's draws for drop path.
  TinyResult run(Backend& backend, Communicator* world = nullptr) const;
};

}  // namespace tacit::testing
