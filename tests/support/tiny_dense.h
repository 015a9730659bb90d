// A few whole steps of dense correspondence on a very small network.
#pragma once

#include "data/pairs/pair.h"
#include "models/geo_feature_net.h"
#include "objectives/dense.h"
#include "tests/support/tiny_steps.h"

namespace tacit::testing {

struct TinyDense {
  GeoFeatureNet net{.widths = {4, 8, 6}, .features = 5};  // Few features give a wide spread of distances.
  ImageSize size{12, 8};
  int64_t batch = 2;
  DenseOptions dense;
  OptimizerOptions optimizer;
  DType precision = DType::f32;
  ProgramOptions program;
  MemorySaving saving;
  int steps = 3;
  double rate = 0.003;     // Step t uses rate / (t + 1).
  double loss_scale = 16;  // The first, for fp16.
  double kink_margin = 0;
  bool local = false;  // A LocalFeatureNet of those widths, and the contrastive loss.

  // On images that must be padded.
  TinyDense with_pyramid() const;

  std::vector<TinyView> views() const { return {}; }
  // The result's `fed` also has the pairs as they were before labelling, as "STEP.ROW.NAME", and the partners' orders.
  TinyResult run(Backend& backend, Communicator* world = nullptr) const;
};

}  // namespace tacit::testing
