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

Suncet::Suncet(State& state, EmbeddingNetwork network, DType precision, const SuncetOptions& options,
               const OptimizerOptions& optimizer)
    : network_(std::move(network)),
      options_(options),
      parameters_(state, "encoder", precision),
      optimizer_(state, parameters_, optimizer) {}

SuncetStep Suncet::step(const SuncetBatch& batch, const Tensor& rate) const {
  require(!batch.supports.empty() && batch.unlabelled.size() != 1, "suncet", "supports, and no lone view", {});
  Graph& graph = rate.graph();
  const Mode mode =
      options_.frozen_statistics ? Mode{.statistics = Mode::Statistics::frozen} : Mode{.bn_groups = options_.bn_groups};
  std::vector<Tensor> views = batch.supports;
  views.insert(views.end(), batch.unlabelled.begin(), batch.unlabelled.end());
  const Tensor z = network_(Scope(graph, parameters_, mode), views).z;
  const int64_t supports = std::ssize(batch.supports) * batch.supports[0].size(0);

  const auto [supervised, accuracy] = leave_one_out(
      slice(z, 0, 0, supports), {options_.supports.labels(batch.supports), options_.supports.total_classes(),
                                 options_.temperature, options_.smoothing});
  SuncetStep result{.supervised = supervised, .contrastive = full(graph, {}, 0), .accuracy = accuracy};
  if (!batch.unlabelled.empty()) {
    const SupportLayout images{.classes = batch.unlabelled[0].size(0), .shards = graph.ranks().count, .disjoint = true};
    result.contrastive = leave_one_out(slice(z, 0, supports, z.size(0) - supports),
                                       {images.labels(batch.unlabelled), images.total_classes(), options_.temperature})
                             .loss;
  }
  result.loss = (batch.supervised_weight ? batch.supervised_weight * supervised : supervised) + result.contrastive;
  result.update = optimizer_.minimize(result.loss, rate);
  return result;
}

}  // namespace tacit
