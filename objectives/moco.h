// Momentum contrast (He et al. 2020): each query must tell its own key from a queue of older ones.
#pragma once

#include <variant>

#include "engine/optimizer.h"

namespace tacit {

struct MocoOptions {
  int64_t queue_size = 65536;
  double temperature = 0.07, key_momentum = 0.999;
  int bn_groups = 8;               // Over the batch of all ranks.
  bool symmetric = false;          // Add the loss with the two views exchanged.
  bool frozen_statistics = false;  // The encoder normalises by its running statistics, and so then do the keys.
};

struct MocoStep {
  Tensor loss, accuracy;  // Means over this rank's rows; accuracy is a share.
  Update update;
};

// Its state is "encoder.*", "key_encoder.*", "queue.*" and the optimiser's.
class Moco {
 public:
  using Descent = std::variant<SgdOptions, OptimizerOptions>;
  Moco(State& state, Encoder encoder, DType precision, const MocoOptions& options, const Descent& descent);

  const Parameters& query_parameters() const { return query_; }

  // Traces a training step on this rank's rows of two views, each 8-bit [N, H, W, 3].
  MocoStep step(const Tensor& first, const Tensor& second, const Tensor& rate);

 private:
  Tensor encode_keys(const Tensor& images) const;

  Encoder encoder_;
  MocoOptions options_;
  Parameters query_, key_;
  std::variant<Sgd, Optimizer> optimizer_;
  Bank &queue_, &queue_position_;
};

}  // namespace tacit
