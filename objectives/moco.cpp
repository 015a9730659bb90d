#include "objectives/moco.h"

#include "engine/ops.h"

namespace tacit {
namespace {

// Shuffled batch norm. Were a key normalised with the same images as its query, the network could
// pair them by their batch statistics. Queries are grouped in runs, so keys are dealt out in turn:
// row i joins group i mod G. The batch is a fresh random draw, so the deal need not be.
std::vector<int32_t> dealt_into_groups(int64_t batch, int groups) {
  std::vector<int32_t> order;
  for (int32_t group = 0; group < groups; ++group) {
    for (int32_t row = group; row < batch; row += groups) order.push_back(row);
  }
  return order;
}

}  // namespace

Moco::Moco(State& state, Encoder encoder, const Parameters& query, const Parameters& key, const MocoOptions& options)
    : encoder_(std::move(encoder)),
      options_(options),
      query_(query),
      key_(key),
      queue_(state.add("queue", query.precision)),
      queue_position_(state.add("queue", DType::i32)) {
  if (options.frozen_statistics) key_.statistics = query_.statistics;
}

// This rank's images -> the keys of all ranks, in the batch's order.
Tensor Moco::encode_keys(const Tensor& images) const {
  Graph& graph = images.graph();
  if (options_.frozen_statistics) {  // No image bears on another's key, so there is nothing to shuffle.
    return all_gather(l2_normalize(encoder_(Scope(graph, key_, {.training = false}), images)));
  }
  const std::vector<int32_t> order = dealt_into_groups(images.size(0) * graph.ranks().count, options_.bn_groups);
  const Scope scope(graph, key_, {.bn_groups = options_.bn_groups});
  const Tensor keys = l2_normalize(encoder_(scope, permute_global_rows(images, order)));
  return gather_rows(all_gather(keys), inverse_permutation(order));
}

Tensor Moco::queue_of(const Tensor& keys) const {
  const Shape shape{options_.queue_size, keys.size(1)};
  return keys.graph().variable(queue_, queue_.declare("keys", shape, Initializer::unit_rows()));
}

MocoLoss Moco::loss(const Tensor& first, const Tensor& second) const {
  Graph& graph = first.graph();
  // Keys come first: their activations are gone before the queries' pile up.
  graph.begin_phase("keys");
  const Tensor keys = encode_keys(second);
  const Tensor exchanged_keys = options_.symmetric ? encode_keys(first) : Tensor();

  graph.begin_phase("forward");
  const Tensor queue = queue_of(keys);
  const auto contrast = [&](const Tensor& images, const Tensor& all_keys) {
    const Tensor queries = l2_normalize(encoder_(Scope(graph, query_, {.bn_groups = options_.bn_groups}), images));
    const InfoNceResult rows = info_nce(queries, local_rows(all_keys), queue, options_.temperature);
    return MocoLoss{mean(rows.loss), mean(rows.correct), all_keys};
  };
  MocoLoss one = contrast(first, keys);
  if (!options_.symmetric) return one;
  const MocoLoss other = contrast(second, exchanged_keys);
  return {one.loss + other.loss, (one.accuracy + other.accuracy) / 2, concat(keys, exchanged_keys, 0)};
}

void Moco::enqueue(const Tensor& keys, const Tensor& applied) const {
  const Tensor position = keys.graph().variable(queue_position_, queue_position_.declare("position", {1}));
  queue_push(queue_of(keys), position, keys, applied);
}

}  // namespace tacit
