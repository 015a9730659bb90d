#include "objectives/momentum.h"

#include "engine/ops.h"

namespace tacit {

Tensor CrossedViews::target_variety() const {
  const Tensor& k = targets[0];
  const auto rows = static_cast<double>(k.size(0) * k.graph().ranks().count);
  const Tensor moments = sum_over_ranks(matmul(k, k, {.a = true})) / rows;  // [D, D]
  const Tensor trace = sum_over_ranks(sum(k * k)) / rows;  // 1, unless targets have died away to zeros.
  return trace * trace / (sum(moments * moments) + 1e-30);
}

CrossedViews crossed_views(const EmbeddingNetwork& network, const Parameters& student, Parameters teacher,
                           int bn_groups, const std::vector<Tensor>& views) {
  require(views.size() == 2, "crossed_views", "two views", {});
  Graph& graph = views[0].graph();
  CrossedViews crossed;
  // The teacher comes first: its activations are gone before the student's pile up.
  graph.begin_phase("teacher");
  teacher.statistics = student.statistics;
  const Scope of_teacher(graph, teacher, {.bn_groups = bn_groups, .statistics = Mode::Statistics::untracked});
  for (const int i : {0, 1}) crossed.targets[1 - i] = l2_normalize(network.encoder(of_teacher, views[i]));

  graph.begin_phase("forward");
  const Scope of_student(graph, student, {.bn_groups = bn_groups});
  for (const int i : {0, 1}) crossed.predictions[i] = l2_normalize(network(of_student, {views[i]}).z);
  return crossed;
}

}  // namespace tacit
