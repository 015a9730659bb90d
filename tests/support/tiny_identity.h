// A few whole steps of identity training on a very small network.
#pragma once

#include "methods/identity/rule.h"
#include "models/architecture.h"
#include "models/resnet.h"
#include "objectives/identity.h"
#include "tests/support/tiny_steps.h"

namespace tacit::testing {

struct TinyIdentity {
  Trunk trunk = Trunk::of(ResNet{.blocks = {1, 1, 1, 1}, .bottleneck = false, .width = 0.125, .small_stem = true});
  int64_t embedding = 5;  // Few dimensions give a wide spread of angles. SphereNet has its own.
  TinyView view{.batch = 12, .side = 10, .width = 7};
  IdentityOptions identity{.classes = 11,
                           .scale = 8,
                           .annealing = {.start = 6, .decay = 1, .least = 2.5},
                           .centre_rate = 0.2,
                           .classifier_deviation = 0.5};
  IdentityRates rates{.weight_decay = 1e-2};
  OptimizerOptions optimizer;
  DType precision = DType::f32;
  ProgramOptions program;
  MemorySaving saving;
  int steps = 3;
  double rate = 0.01;       // Step t uses rate / (t + 1).
  double loss_scale = 256;  // The first, for fp16.
  double kink_margin = 0;

  // Every loss at once, with dropout and a rate for each group of variables.
  TinyIdentity with_every_loss() const;
  // On images whose sides are by turns odd and even as they are halved.
  TinyIdentity with_sphere_net() const;

  std::vector<TinyView> views() const { return {view}; }
  // The labels are the first per-step input. Some have rows in both halves of the batch, and one has a single row.
  TinyResult run(Backend& backend, Communicator* world = nullptr) const;
};

}  // namespace tacit::testing
