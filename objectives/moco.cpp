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

std::variant<Sgd, Optimizer> optimizer_for(State& state, const Parameters& parameters, const Moco::Descent& descent) {
  if (const auto* sgd = std::get_if<SgdOptions>(&descent)) return Sgd(state, parameters, *sgd);
  return Optimizer(state, parameters, std::get<OptimizerOptions>(descent));
}

}  // namespace

Moco::Moco(State& state, Encoder encoder, DType precision, const MocoOptions& options, const Descent& descent)
    : encoder_(std::move(encoder)),
      options_(options),
      query_(state, "encoder", precision),
      key_(query_.follower(state, "key_encoder")),
      optimizer_(optimizer_for(state, query_, descent)),
      queue_(state.add("queue", precision)),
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

MocoStep Moco::step(const Tensor& first, const Tensor& second, const Tensor& rate) {
  Graph& graph = first.graph();
  // Keys come first: their activations are gone before the queries' pile up.
  graph.begin_phase("keys");
  const Tensor keys = encode_keys(second);
  const Tensor exchanged_keys = options_.symmetric ? encode_keys(first) : Tensor();

  graph.begin_phase("forward");
  const Tensor queue =
      graph.variable(queue_, queue_.declare("keys", {options_.queue_size, keys.size(1)}, Initializer::unit_rows()));
  const auto contrast = [&](const Tensor& images, const Tensor& all_keys) {
    const Tensor queries = l2_normalize(encoder_(Scope(graph, query_, {.bn_groups = options_.bn_groups}), images));
    const InfoNceResult rows = info_nce(queries, local_rows(all_keys), queue, options_.temperature);
    return MocoStep{mean(rows.loss), mean(rows.correct)};
  };
  MocoStep result = contrast(first, keys);
  if (options_.symmetric) {
    const MocoStep exchanged = contrast(second, exchanged_keys);
    result = {result.loss + exchanged.loss, (result.accuracy + exchanged.accuracy) / 2};
  }

  const Follower follower{&key_, options_.key_momentum};
  result.update = std::visit([&](const auto& chosen) -> Update { return chosen.minimize(result.loss, rate, follower); },
                             optimizer_);
  const Tensor position = graph.variable(queue_position_, queue_position_.declare("position", {1}));
  queue_push(queue, position, options_.symmetric ? concat(keys, exchanged_keys, 0) : keys, result.update.applied);
  return result;
}

}  // namespace tacit
