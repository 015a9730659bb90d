#include "engine/optimizer.h"

#include <algorithm>

#include "engine/ops.h"

namespace tacit {
namespace {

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

// For each chunk, what the sum of its squares adds to the weight decay term. With shards that term is summed over
// ranks, so each rank counts only its share of what all of them hold.
Tensor penalty_weights(Graph& graph, const std::vector<FlatStep::Span>& spans, int sharers) {
  std::vector<double> weights;
  for (const auto& [count, rule, sharded] : spans) {
    weights.insert(weights.end(), ceil_div(count, op::Chunks::longest),
                   rule.weight_decay / 2 / (sharded ? 1 : sharers));
  }
  return table(graph, weights);
}

void check(const FlatStep& step, const OptimizerOptions& options) {
  int64_t count = 0;
  for (const FlatStep::Span& span : step.spans) {
    require(span.count % op::Chunks::grain == 0, "minimize", "tensors of whole grains", {step.w});
    require(!span.sharded || !(span.rule.lars || options.clip_norm > 0), "LARS or clipping",
            "variables that are not sharded", {step.w});
    count += span.count;
  }
  const bool adam = op::Optimize::is_adam(options.kind);
  for (const Tensor& flat :
       {step.gradient, step.w, step.velocity, adam ? step.second_moment : step.w, step.ema ? step.ema : step.w}) {
    require(flat.dtype() == DType::f32 && flat.count() == count, "minimize", "fp32 arrays of one length",
            {step.w, flat});
  }
  const auto& [rate, decay, ema_rate, late_rate] = step.scheduled;
  require(rate && (ema_rate || !step.ema), "minimize", "a rate, and another for a moving average", {step.w});
  for (const Tensor& number : {rate, decay, ema_rate, late_rate}) {
    require(!number || (number.dtype() == DType::f32 && number.count() == 1), "minimize",
            "one fp32 number for each that is scheduled", {number ? number : rate});
  }
  require(!adam || (options.momentum < 1 && options.second_momentum < 1 && options.epsilon > 0 && !options.nesterov),
          "Adam", "momenta below 1, an epsilon above 0 and no Nesterov", {step.w});
}

// min(1, limit / (norm + 1e-6)), as in PyTorch's clip_grad_norm_.
Tensor clipping_factor(const Tensor& norm, double limit) {
  const Tensor excess = relu(norm + (1e-6 - limit));
  return full(norm.graph(), {}, limit) / (excess + limit);
}

}  // namespace

RuleOf decay_all(double weight_decay) {
  return [=](const Variable& /*variable*/) { return VariableRule{.weight_decay = weight_decay}; };
}

RuleOf decay_weights(double weight_decay, bool lars) {
  return [=](const Variable& variable) {
    return variable.role == Variable::Role::weight ? VariableRule{1, weight_decay, lars} : VariableRule();
  };
}

Update apply_gradient(const FlatStep& step, const OptimizerOptions& options) {
  check(step, options);
  Graph& graph = step.w.graph();
  const op::Chunks chunks = chunks_of(graph, step.spans);
  std::vector<double> rule_rows, late_rows, trust;
  bool any_lars = false, any_shard = false;
  for (const auto& [count, rule, sharded] : step.spans) {
    rule_rows.insert(rule_rows.end(), {rule.rate, 1, rule.weight_decay});
    late_rows.insert(late_rows.end(), {rule.late ? 1. : 0., 0, 0});
    trust.push_back(rule.lars ? options.trust : 0);
    any_lars |= rule.lars;
    any_shard |= sharded;
  }
  Tensor rules = table(graph, rule_rows);
  if (step.scheduled.late_rate) rules = rules * (table(graph, late_rows) * (step.scheduled.late_rate - 1) + 1);
  const double clip_each = options.clip_each ? options.clip_norm : 0;

  // The norms cost a pass of their own, which is pruned where nobody reads its results.
  const auto trust_ratios = [&](const Tensor& gradient_scale) {
    const Tensor scaled = rules.like(), summary = graph.make(DType::f32, {4});
    graph.emit(op::TrustRatios{chunks, step.w, step.gradient, gradient_scale, step.scheduled.decay, rules,
                               table(graph, trust), scaled, summary, clip_each});
    return std::pair(scaled, summary);
  };
  const auto entry = [](const Tensor& summary, int64_t i) { return slice(summary, 0, i, 1).reshaped({}); };
  Tensor gradient_scale = step.gradient_scale;
  if (options.clip_norm > 0 && !options.clip_each) {
    const Tensor factor = clipping_factor(entry(trust_ratios(gradient_scale).second, 0), options.clip_norm);
    gradient_scale = gradient_scale ? gradient_scale * factor : factor;
  }
  const auto [scaled_rules, summary] = trust_ratios(gradient_scale);

  const Tensor squares = graph.make(DType::f32, {chunks.count});
  graph.emit(op::Optimize{.kind = options.kind,
                          .chunks = chunks,
                          .momentum = options.momentum,
                          .second_momentum = options.second_momentum,
                          .epsilon = options.epsilon,
                          .nesterov = options.nesterov,
                          .gradient = step.gradient,
                          .gradient_scale = gradient_scale,
                          .decay_scale = step.scheduled.decay,
                          .rules = any_lars || clip_each > 0 ? scaled_rules : rules,
                          .rate = step.scheduled.rate,
                          .ema_rate = step.scheduled.ema_rate,
                          .steps = step.steps,
                          .enabled = step.enabled,
                          .w = step.w,
                          .v = step.velocity,
                          .u = step.second_moment,
                          .ema = step.ema,
                          .w_copy = step.w_copy,
                          .ema_copy = step.ema_copy,
                          .squares = squares});
  if (op::Optimize::is_adam(options.kind)) assign(step.steps, step.steps + 1, step.enabled);

  Tensor penalty = sum(squares * penalty_weights(graph, step.spans, any_shard ? graph.ranks().count : 1));
  if (any_shard) penalty = sum_over_ranks(penalty);
  return {.applied = step.enabled,
          .weight_decay = step.scheduled.decay ? penalty * step.scheduled.decay : penalty,
          .trust_mean = entry(summary, 1),
          .trust_min = entry(summary, 2),
          .trust_max = entry(summary, 3)};
}

Optimizer::Optimizer(State& state, const Parameters& parameters, OptimizerOptions options,
                     std::optional<Parameters> ema)
    : parameters_(parameters),
      ema_(ema),
      options_(std::move(options)),
      backward_(state, parameters),
      velocity_(state.mirror(*parameters.weights, "velocity", DType::f32, VariableGroup::Role::accumulator)) {
  if (!op::Optimize::is_adam(options_.kind)) return;
  second_moment_ = &state.mirror(*parameters.weights, "second_moment", DType::f32, VariableGroup::Role::accumulator);
  adam_ = &state.add("adam", DType::f32);
}

Update Optimizer::minimize(const Tensor& loss, const Scheduled& scheduled) const {
  Graph& graph = loss.graph();
  const Gradients gradients =
      backward_.trace(loss, [&](const Variable& variable) { return options_.rule(variable).rate == 0; });
  const auto flat = [&](const VariableGroup* group) { return group ? graph.flat(*group) : Tensor(); };
  FlatStep step{.gradient = gradients.flat,
                .scheduled = scheduled,
                .gradient_scale = gradients.unscale,
                .enabled = gradients.finite,
                .w = flat(parameters_.weights),
                .velocity = flat(&velocity_),
                .w_copy = flat(parameters_.copy),
                .ema = flat(ema_ ? ema_->weights : nullptr),
                .ema_copy = flat(ema_ ? ema_->copy : nullptr),
                .second_moment = flat(second_moment_),
                .steps = adam_ ? graph.variable(*adam_, adam_->declare("steps", {})) : Tensor()};

  // A variable's span takes in the gap after it, whose zeros no rule moves.
  const auto& variables = parameters_.weights->variables();
  for (size_t i = 0; i < variables.size(); ++i) {
    const int64_t end = i + 1 < variables.size() ? variables[i + 1].offset : step.w.count();
    step.spans.push_back(
        {end - variables[i].offset, options_.rule(variables[i]), static_cast<bool>(variables[i].shard)});
  }
  Update update = apply_gradient(step, options_);
  update.loss_scale = gradients.loss_scale;
  return update;
}

}  // namespace tacit
