#include "engine/backward.h"

#include "engine/ops.h"

namespace tacit {
namespace {

constexpr int64_t bucket_elements = 4 << 20;  // 16 MiB: near peak bandwidth, yet early enough to overlap.
constexpr double first_loss_scale = 65536, clean_steps_to_double = 2000;

// Buckets run from the last layer to the first, the order in which their gradients are complete.
// A shard's gradient is whole already, and lies in no bucket.
void sum_in_buckets(Graph& graph, const VariableGroup& group) {
  int64_t end = group.final_size();
  for (auto variable = group.variables().rbegin(); variable != group.variables().rend(); ++variable) {
    const int64_t begin = variable->offset;
    if (!variable->shard) {
      if (begin > 0 && end - begin < bucket_elements && !std::next(variable)->shard) continue;
      graph.emit(op::AllReduce{.count = end - begin, .background = true, .x = graph.flat(group, begin, end)});
    }
    end = begin;
  }
  graph.emit(op::AwaitCollectives{});
}

// The scale halves after an overflow, and doubles after a long run without one.
void adapt_loss_scale(const Tensor& scale, const Tensor& clean_steps, const Tensor& finite) {
  const Tensor streak = (clean_steps + 1) * finite;
  const Tensor grow = equal(streak, full(scale.graph(), {}, clean_steps_to_double));
  assign(scale, scale * (affine(finite, 0.5, 0.5) + grow));
  assign(clean_steps, streak * (1 - grow));
}

}  // namespace

// The loss scale is declared at every precision, so that a run can resume at another.
Backward::Backward(State& state, const Parameters& parameters)
    : parameters_(parameters),
      gradients_(state.mirror(*parameters.weights, "gradient", DType::f32, VariableGroup::Role::workspace)),
      scaling_(state.add("loss_scale", DType::f32)),
      scale_(scaling_.declare("scale", {}, Initializer::constant(first_loss_scale))),
      clean_steps_(scaling_.declare("clean_steps", {})),
      last_good_statistics_(parameters.precision == DType::f16 ? &state.mirror(*parameters.statistics, "last_good",
                                                                               DType::f32, VariableGroup::Role::copy)
                                                               : nullptr) {}

Gradients Backward::trace(const Tensor& loss, const Held& held) const {
  Graph& graph = loss.graph();
  const Tensor scale = parameters_.precision == DType::f16 ? graph.variable(scaling_, scale_) : Tensor();
  const Tensor share = loss / graph.ranks().count;
  Gradients result{.flat = flat_gradient(scale ? share * scale : share, held), .loss_scale = scale};

  graph.begin_phase("update");
  result.finite = all_finite(result.flat);
  if (gradients_.has_shards()) result.finite = equal(sum_over_ranks(1 - result.finite), full(graph, {}, 0));
  settle_statistics(result.finite);
  if (scale) {
    result.unscale = full(graph, {}, 1) / scale;
    adapt_loss_scale(scale, graph.variable(scaling_, clean_steps_), result.finite);
  }
  return result;
}

Tensor Backward::flat_gradient(const Tensor& loss, const Held& held) const {
  Graph& graph = loss.graph();
  const auto& variables = gradients_.variables();
  std::vector<Tensor> leaves;
  for (const Variable& variable : variables) {
    const bool read_as_copy = parameters_.copy && graph.uses(*parameters_.copy, variable);
    leaves.push_back(graph.variable(read_as_copy ? *parameters_.copy : *parameters_.weights, variable));
  }
  const std::vector<Tensor> gradients = graph.gradients(loss, leaves);
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!held(variables[i])) assign(graph.variable(gradients_, variables[i]), gradients[i]);
  }
  if (graph.ranks().count > 1) sum_in_buckets(graph, gradients_);
  return graph.flat(gradients_);
}

// Each rank has moved the running statistics by its own groups. The move is linear, so one mean
// over ranks for the whole network gives the move by all groups.
void Backward::settle_statistics(const Tensor& finite) const {
  Graph& graph = finite.graph();
  if (parameters_.statistics->variables().empty()) return;
  const Tensor statistics = graph.flat(*parameters_.statistics);
  if (graph.ranks().count > 1) assign(statistics, sum_over_ranks(statistics) / graph.ranks().count);
  if (last_good_statistics_ != nullptr) {
    const Tensor last_good = graph.flat(*last_good_statistics_);
    assign(last_good, statistics, finite);
    assign(statistics, last_good);
  }
}

}  // namespace tacit
