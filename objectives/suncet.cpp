#include "objectives/suncet.h"

#include "engine/ops.h"

namespace tacit {
namespace {

// [rows, classes]
Tensor one_hot(Graph& graph, std::span<const int32_t> labels, int64_t classes) {
  std::vector<float> values(labels.size() * classes);
  for (size_t row = 0; row < labels.size(); ++row) values[row * classes + labels[row]] = 1;
  return graph.constant(Array::of({std::ssize(labels), classes}, values));
}

struct Scored {
  Tensor loss, accuracy;
};

// z is this rank's rows, and `args` labels those of all ranks.
Scored leave_one_out(const Tensor& z, SoftAssignArgs args) {
  args.first_own = z.graph().ranks().rank * z.size(0);
  const Tensor p = soft_assign(z, all_gather(z), args);
  const Tensor own = one_hot(z.graph(), std::span(args.labels).subspan(*args.first_own, z.size(0)), args.classes);
  const Tensor targets = affine(own, 1 - args.smoothing, args.smoothing / static_cast<double>(args.classes));
  return {mean(probability_cross_entropy(p, targets)), mean(greater(sum(p * own, 1), max(p * (1 - own), 1)))};
}

}  // namespace

SuncetLoss suncet_loss(const EmbeddingNetwork& network, const Parameters& parameters, const SuncetOptions& options,
                       const SuncetBatch& batch) {
  require(!batch.supports.empty() && batch.unlabelled.size() != 1, "suncet", "supports, and no lone view", {});
  Graph& graph = batch.supports.front().graph();
  const Mode mode =
      options.frozen_statistics ? Mode{.statistics = Mode::Statistics::frozen} : Mode{.bn_groups = options.bn_groups};
  std::vector<Tensor> views = batch.supports;
  views.insert(views.end(), batch.unlabelled.begin(), batch.unlabelled.end());
  const Tensor z = network(Scope(graph, parameters, mode), views).z;
  const int64_t supports = std::ssize(batch.supports) * batch.supports[0].size(0);

  const auto [supervised, accuracy] = leave_one_out(
      slice(z, 0, 0, supports), {options.supports.labels(batch.supports), options.supports.total_classes(),
                                 options.temperature, options.smoothing});
  SuncetLoss result{.supervised = supervised, .contrastive = full(graph, {}, 0), .accuracy = accuracy};
  if (!batch.unlabelled.empty()) {
    const SupportLayout images{.classes = batch.unlabelled[0].size(0), .shards = graph.ranks().count, .disjoint = true};
    result.contrastive = leave_one_out(slice(z, 0, supports, z.size(0) - supports),
                                       {images.labels(batch.unlabelled), images.total_classes(), options.temperature})
                             .loss;
  }
  result.loss = (batch.supervised_weight ? batch.supervised_weight * supervised : supervised) + result.contrastive;
  return result;
}

}  // namespace tacit
