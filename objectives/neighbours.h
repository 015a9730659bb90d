// What losses on several views share: labelled supports, and the network that embeds the views.
#pragma once

#include "engine/parameters.h"

namespace tacit {

// A step's support images, over all ranks, are `shards` equal runs. Image i of a run has that shard's class i mod
// `classes`. So the labels never change, and the true classes never enter the loss.
struct SupportLayout {
  int64_t classes = 10;  // In each shard.
  int shards = 1;
  bool disjoint = false;  // Each shard has classes of its own; otherwise all have the same ones, in one order.

  // The columns of a prediction.
  int64_t total_classes() const { return disjoint ? classes * shards : classes; }
  // For all ranks' rows in turn, where each rank has `views`, one after the other.
  std::vector<int32_t> labels(const std::vector<Tensor>& views) const;
};

// fp32 [count, 1]: 0, 1, 2 and so on, to make masks of with `equal`.
Tensor row_numbers(Graph& graph, int64_t count);

struct Embeddings {
  Tensor h, z;  // [rows, D]: after the projection head, and after the prediction head.
};

struct EmbeddingNetwork {
  Encoder encoder;                                                 // The trunk and the projection head.
  std::function<Tensor(const Scope&, const Tensor& h)> predictor;  // Without it, z is h.

  // One pass over several views of one size, whose rows come back one view after the other. Each batch-norm group
  // takes an equal run of every view's images; throws InputError if there are no such runs.
  Embeddings operator()(const Scope& scope, const std::vector<Tensor>& views) const;
};

}  // namespace tacit
