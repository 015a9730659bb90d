// Momentum contrast (He et al. 2020): each query must tell its own key from a queue of older ones.
#pragma once

#include "engine/parameters.h"

namespace tacit {

struct MocoOptions {
  int64_t queue_size = 65536;
  double temperature = 0.07;
  int bn_groups = 8;               // Over the batch of all ranks.
  bool symmetric = false;          // Add the loss with the two views exchanged.
  bool frozen_statistics = false;  // The encoder normalises by its running statistics, and so then do the keys.
};

struct MocoLoss {
  Tensor loss, accuracy;  // Means over this rank's rows; accuracy is a share.
  Tensor keys;            // Of all ranks, for the queue.
};

// Its state is "queue.*".
class Moco {
 public:
  // `key` is a moving average of `query`.
  Moco(State& state, Encoder encoder, const Parameters& query, const Parameters& key, const MocoOptions& options);

  // On this rank's rows of two views, each 8-bit [N, H, W, 3].
  MocoLoss loss(const Tensor& first, const Tensor& second) const;
  // After the optimiser's step, and only if that was `applied`: the keys replace the queue's oldest.
  void enqueue(const Tensor& keys, const Tensor& applied) const;

 private:
  Tensor encode_keys(const Tensor& images) const;
  Tensor queue_of(const Tensor& keys) const;

  Encoder encoder_;
  MocoOptions options_;
  Parameters query_, key_;
  VariableGroup &queue_, &queue_position_;
};

}  // namespace tacit
