#include "objectives/dino.h"

#include <cmath>

#include "engine/ops.h"
#include "engine/random.h"

namespace tacit {
namespace {

constexpr int sinkhorn_rounds = 3;
constexpr const char* prototypes_name = "dino_head.prototypes";  // [K, D]. Its rows are used at length 1.

// Sinkhorn-Knopp scales the prototypes and the rows of exp(logits / temperature) in turn, and ends with the rows. That
// last step is a softmax, so all the rest comes to a centre: [rows, K] -> [1, K]. Logits are cosines, and so cannot
// overflow.
Tensor sinkhorn_centre(const Tensor& logits, const Tensor& temperature) {
  const Tensor weights = exp(logits / temperature);
  Tensor of_prototypes = sum_over_ranks(sum(weights, 0));
  for (int round = 1; round < sinkhorn_rounds; ++round) {
    const Tensor of_rows = sum(weights / of_prototypes, 1);
    of_prototypes = sum_over_ranks(sum(weights / of_rows, 0));
  }
  return log(of_prototypes) * temperature;
}

}  // namespace

RuleOf Dino::with_late_prototypes(RuleOf rule) {
  return [rule = std::move(rule)](const Variable& variable) {
    VariableRule own = rule(variable);
    own.late = variable.name == prototypes_name;
    return own;
  };
}

Dino::Dino(State& state, Encoder encoder, const Parameters& student, const Parameters& teacher,
           const DinoOptions& options)
    : network_{std::move(encoder)},
      options_(options),
      student_(student),
      teacher_(teacher),
      centre_(state.add("dino", DType::f32)) {
  teacher_.statistics = student_.statistics;
  centre_.declare("centre", {options.prototypes});
}

Tensor Dino::centre(Graph& graph) const { return graph.variable(centre_, centre_.variables().front()); }

// [rows, D] -> the cosines with the prototypes, [rows, K]
Tensor Dino::logits(const Scope& scope, const Tensor& embeddings) const {
  const int64_t width = embeddings.size(1);
  const Tensor prototypes = scope.parameter(prototypes_name, {options_.prototypes, width},
                                            Initializer::uniform(1 / std::sqrt(width)), Variable::Role::weight);
  const auto unit = [&](const Tensor& rows) { return cast(l2_normalize(rows), scope.precision()); };
  const Tensor unit_embeddings = unit(embeddings);
  return matmul(unit_embeddings, unit(prototypes), {.b = true});
}

// One pass over views of one size. Each view has draws of its own for drop path.
Tensor Dino::student_embeddings(const std::vector<Tensor>& views, int first_view, const PerStep& per_step) const {
  Mode mode{.bn_groups = options_.bn_groups, .statistics = Mode::Statistics::untracked};
  DropPathOptions of_view = options_.drop_path;
  for (int view = 0; view < std::ssize(views) && of_view.rate > 0; ++view) {
    of_view.seed = Random(options_.drop_path.seed, "view", first_view + view).bits();
    const Tensor draws = draw_drop_path(views[view], of_view, per_step).draws;
    mode.drop_path = {of_view.rate, view == 0 ? draws : concat(mode.drop_path.draws, draws, 0)};
  }
  return network_(Scope(views[0].graph(), student_, mode), views).z;
}

DinoLoss Dino::loss(const std::vector<Tensor>& views, const Tensor& teacher_temperature,
                    const PerStep& per_step) const {
  require(views.size() >= 2, "dino", "two large views", {});
  Graph& graph = views[0].graph();
  const int64_t count = std::ssize(views), images = views[0].size(0), prototypes = options_.prototypes;
  const std::vector<Tensor> large(views.begin(), views.begin() + 2), small(views.begin() + 2, views.end());

  // The teacher comes first: its activations are gone before the student's pile up.
  graph.begin_phase("teacher");
  const Scope of_teacher(graph, teacher_, {.bn_groups = options_.bn_groups});
  const Tensor taught = logits(of_teacher, network_(of_teacher, large).z);
  const Tensor balance = options_.sinkhorn ? sinkhorn_centre(taught, teacher_temperature) : centre(graph);

  graph.begin_phase("forward");
  Tensor embeddings = student_embeddings(large, 0, per_step);
  if (!small.empty()) embeddings = concat(embeddings, student_embeddings(small, 2, per_step), 0);
  const Tensor said = logits(Scope(graph, student_, {}), embeddings);
  const auto [losses, targets] =
      dino_cross_entropy(said.reshaped({count, images, prototypes}), taught.reshaped({2, images, prototypes}),
                         {balance, teacher_temperature, options_.student_temperature});
  return {.loss = sum(losses) / static_cast<double>(2 * (count - 1) * images),
          .target_variety = exp(-me_max(targets.reshaped({2 * images, prototypes}))),
          .mean_logits = sum_over_ranks(mean(taught, 0)).reshaped({prototypes}) / graph.ranks().count};
}

void Dino::move_centre(const DinoLoss& loss, const Tensor& applied) const {
  if (options_.sinkhorn) return;
  const Tensor now = centre(applied.graph());
  assign(now, now + (1 - options_.centre_momentum) * (loss.mean_logits - now), applied);
}

}  // namespace tacit
