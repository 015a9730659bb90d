#include "engine/optimizer.h"

#include <algorithm>

#include "engine/ops.h"

namespace tacit {
namespace {

using Kind = OptimizerOptions::Kind;

template <class T>
Tensor table(Graph& graph, const std::vector<T>& values) {
  return graph.constant(Array::of({std::ssize(values)}, values));
}

op::Chunks chunks_of(Graph& graph, const std::vector<FlatStep::Span>& spans) {
  constexpr int64_t grain = op::Chunks::grain, longest = op::Chunks::longest;
  std::vector<int32_t> starts{0}, owners, firsts{0};
  for (int32_t tensor = 0; tensor < std::ssize(spans); ++tensor) {
    for (int64_t left = spans[tensor].count; left > 0; left -= longest) {
      starts.push_back(starts.back() + static_cast<int32_t>(std::min(left, longest) / grain));
      owners.push_back(tensor);
    }
    firsts.push_back(static_cast<int32_t>(owners.size()));
  }
  return {std::ssize(owners), std::ssize(spans), table(graph, starts), table(graph, owners), table(graph, firsts)};
}

void check(const FlatStep& step, const OptimizerOptions& options) {
  int64_t count = 0;
  for (const FlatStep::Span& span : step.spans) {
    require(span.count % op::Chunks::grain == 0, "minimize", "tensors of whole grains", {step.w});
    count += span.count;
  }
  const bool adam = options.kind == Kind::adam;
  for (const Tensor& flat : {step.gradient, step.w, step.velocity, adam ? step.second_moment : step.w}) {
    require(flat.dtype() == DType::f32 && flat.count() == count, "minimize", "fp32 arrays of one length",
            {step.w, flat});
  }
  require(step.rate.dtype() == DType::f32 && step.rate.count() == 1, "minimize", "one fp32 number as the rate",
          {step.rate});
  require(!adam || (options.momentum < 1 && options.second_momentum < 1 && options.epsilon > 0 && !options.nesterov),
          "Adam", "momenta below 1, an epsilon above 0 and no Nesterov", {step.w});
}

}  // namespace

OptimizerUpdate apply_gradient(const FlatStep& step, const OptimizerOptions& options) {
  check(step, options);
  Graph& graph = step.w.graph();
  const op::Chunks chunks = chunks_of(graph, step.spans);
  // With shards the penalty is summed over ranks, so each rank counts only its share of what all of them hold.
  const bool any_shard = std::ranges::any_of(step.spans, &FlatStep::Span::sharded);
  const int sharers = any_shard ? graph.ranks().count : 1;
  std::vector<double> rule_rows, penalty_rows, trust;
  for (const auto& [count, rule, sharded] : step.spans) {
    require(!sharded || !rule.lars, "LARS", "variables that are not sharded", {step.w});
    rule_rows.insert(rule_rows.end(), {rule.rate, 1, rule.weight_decay});
    penalty_rows.insert(penalty_rows.end(), {rule.rate, 1, rule.weight_decay / (sharded ? 1 : sharers)});
    trust.push_back(rule.lars ? options.trust : 0);
  }

  // The norms cost a pass of their own, which is pruned if there is no LARS and nobody reads the summary.
  const auto trust_ratios = [&](const Tensor& by_rules) {
    const Tensor scaled = by_rules.like(), summary = graph.make(DType::f32, {4});
    graph.emit(op::TrustRatios{chunks, step.w, step.gradient, step.gradient_scale, by_rules, table(graph, trust),
                               scaled, summary});
    return std::pair(scaled, summary);
  };
  const Tensor rules = table(graph, rule_rows);
  const auto [scaled_rules, summary] = trust_ratios(rules);
  const Tensor penalty =
      slice(any_shard ? trust_ratios(table(graph, penalty_rows)).second : summary, 0, 0, 1).reshaped({});
  const bool any_lars = std::ranges::any_of(step.spans, [](const FlatStep::Span& span) { return span.rule.lars; });
  graph.emit(op::Optimize{.kind = options.kind,
                          .chunks = chunks,
                          .momentum = options.momentum,
                          .second_momentum = options.second_momentum,
                          .epsilon = options.epsilon,
                          .nesterov = options.nesterov,
                          .gradient = step.gradient,
                          .gradient_scale = step.gradient_scale,
                          .rules = any_lars ? scaled_rules : rules,
                          .rate = step.rate,
                          .steps = step.steps,
                          .enabled = step.enabled,
                          .w = step.w,
                          .v = step.velocity,
                          .u = step.second_moment,
                          .w_copy = step.w_copy});
  if (options.kind == Kind::adam) assign(step.steps, step.steps + 1, step.enabled);

  const auto entry = [&figures = summary](int64_t i) { return slice(figures, 0, i, 1).reshaped({}); };
  return {{.applied = step.enabled, .weight_decay = any_shard ? sum_over_ranks(penalty) : penalty},
          entry(1),
          entry(2),
          entry(3)};
}

Optimizer::Optimizer(State& state, const Parameters& parameters, OptimizerOptions options)
    : parameters_(parameters),
      options_(std::move(options)),
      backward_(state, parameters),
      velocity_(state.mirror(*parameters.weights, "velocity", DType::f32, Bank::Role::accumulator)) {
  if (options_.kind != Kind::adam) return;
  second_moment_ = &state.mirror(*parameters.weights, "second_moment", DType::f32, Bank::Role::accumulator);
  adam_ = &state.add("adam", DType::f32);
}

OptimizerUpdate Optimizer::minimize(const Tensor& loss, const Tensor& rate, const Follower& follower) const {
  Graph& graph = loss.graph();
  const auto rule_of = [&](const Variable& variable) {
    return options_.rule ? options_.rule(variable) : VariableRule{};
  };
  const Gradients gradients =
      backward_.trace(loss, [&](const Variable& variable) { return rule_of(variable).rate == 0; });
  const auto flat = [&](const Bank* bank) { return bank ? graph.flat(*bank) : Tensor(); };
  FlatStep step{.gradient = gradients.flat,
                .rate = rate,
                .gradient_scale = gradients.unscale,
                .enabled = gradients.finite,
                .w = flat(parameters_.weights),
                .velocity = flat(&velocity_),
                .w_copy = flat(parameters_.copy),
                .second_moment = flat(second_moment_),
                .steps = adam_ ? graph.variable(*adam_, adam_->declare("steps", {})) : Tensor()};

  // A variable's span takes in the gap after it, whose zeros no rule moves.
  const auto& variables = parameters_.weights->variables();
  for (size_t i = 0; i < variables.size(); ++i) {
    const int64_t end = i + 1 < variables.size() ? variables[i + 1].offset : step.w.count();
    step.spans.push_back({end - variables[i].offset, rule_of(variables[i]), static_cast<bool>(variables[i].shard)});
  }
  OptimizerUpdate update = apply_gradient(step, options_);
  update.loss_scale = gradients.loss_scale;
  if (const Parameters* trailing = follower.parameters) {
    const Tensor w = flat(trailing->weights);
    assign(w, w + (1 - follower.momentum) * (step.w - w), update.applied);
    if (trailing->copy) assign(flat(trailing->copy), cast(w, trailing->precision));
  }
  return update;
}

}  // namespace tacit
