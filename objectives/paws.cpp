#include "objectives/paws.h"

#include "engine/ops.h"

namespace tacit {
namespace {

constexpr double smallest_target = 1e-4;

// Sharpened labels of the two large views, [2 * U, K] -> targets of all views, [(2 + M) * U, K].
// Each large view learns from the other, and the small ones from their mean.
Tensor swapped_targets(const Tensor& labels, int64_t small_views) {
  const int64_t images = labels.size(0) / 2, classes = labels.size(1);
  const Tensor first = slice(labels, 0, 0, images), second = slice(labels, 0, images, images);
  Tensor targets = concat(second, first, 0);
  if (small_views > 0) {
    const Tensor repeated = broadcast_to((first + second) / 2, {small_views, images, classes});
    targets = concat(targets, repeated.reshaped({small_views * images, classes}), 0);
  }
  return targets * (1 - greater(full(labels.graph(), targets.shape(), smallest_target), targets));
}

// The supports and both large views share a pass, and come first. The small views have a pass of their own.
// So `h` ends with the large views.
Embeddings embed(const EmbeddingNetwork& network, const Parameters& parameters, const PawsOptions& options,
                 const PawsBatch& batch) {
  Graph& graph = batch.supports.front().graph();
  std::vector<Tensor> large = batch.supports;
  large.insert(large.end(), batch.unlabelled.begin(), batch.unlabelled.begin() + 2);
  const std::vector<Tensor> small(batch.unlabelled.begin() + 2, batch.unlabelled.end());

  Mode mode{.bn_groups = options.bn_groups};
  Embeddings rows = network(Scope(graph, parameters, mode), large);
  if (small.empty()) return rows;
  // Evaluation sees whole images, so small crops should not set the running statistics.
  if (!options.parity) mode.statistics = Mode::Statistics::untracked;
  return {rows.h, concat(rows.z, network(Scope(graph, parameters, mode), small).z, 0)};
}

}  // namespace

PawsLoss paws_loss(const EmbeddingNetwork& network, const Parameters& parameters, const PawsOptions& options,
                   const PawsBatch& batch) {
  require(!batch.supports.empty() && batch.unlabelled.size() >= 2, "paws", "supports and two unlabelled views", {});
  const int64_t supports = std::ssize(batch.supports) * batch.supports[0].size(0);
  const int64_t views = std::ssize(batch.unlabelled), images = batch.unlabelled[0].size(0);
  const SoftAssignArgs neighbours{.labels = options.supports.labels(batch.supports),
                                  .classes = options.supports.total_classes(),
                                  .temperature = options.temperature,
                                  .smoothing = options.smoothing};
  // Soft labels for the unlabelled rows, from the supports of all ranks.
  const auto soft_labels = [&](const Tensor& rows) {
    return soft_assign(slice(rows, 0, supports, rows.size(0) - supports), all_gather(slice(rows, 0, 0, supports)),
                       neighbours);
  };

  const auto [h, z] = embed(network, parameters, options, batch);
  const Tensor p = soft_labels(z);
  const Tensor large_views =
      network.predictor ? soft_labels(stop_gradient(h)) : slice(stop_gradient(p), 0, 0, 2 * images);
  const Tensor sharp = sharpen(large_views, options.sharpening);

  PawsLoss result{.cross_entropy = mean(probability_cross_entropy(p, swapped_targets(sharp, views - 2))),
                  .me_max = options.me_max_weight > 0 ? me_max(sharpen(p, options.sharpening), batch.prior)
                                                      : full(p.graph(), {}, 0),
                  .confidence = mean(max(sharp, 1))};
  result.loss = result.cross_entropy + options.me_max_weight * result.me_max;
  return result;
}

}  // namespace tacit
