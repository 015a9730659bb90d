#include <algorithm>
#include <numeric>

#include "engine/ops.h"

namespace tacit {
namespace {

bool is_matrix(const Tensor& x) { return x.rank() == 2 && x.dtype() == DType::f32; }

Tensor indices(Graph& graph, const std::vector<int32_t>& values) {
  return graph.constant(Array::of({std::ssize(values)}, values));
}

void check(const Tensor& queries, const Tensor& supports, const SoftAssignArgs& args) {
  const auto need = [&](bool condition, std::string_view what) {
    require(condition, "soft_assign", what, {queries, supports});
  };
  need(is_matrix(queries) && is_matrix(supports) && queries.size(1) == supports.size(1),
       "fp32 queries [N, D] and supports [S, D]");
  need(std::ssize(args.labels) == supports.size(0) &&
           std::ranges::all_of(args.labels, [&](int32_t label) { return label >= 0 && label < args.classes; }),
       "one of its classes as each support's label");
  need(args.temperature > 0 && args.smoothing >= 0 && args.smoothing <= 1,
       "a temperature above 0 and a smoothing from 0 to 1");
  if (!args.first_own) return;
  need(*args.first_own >= 0 && *args.first_own + queries.size(0) <= supports.size(0) && supports.size(0) > 1,
       "each query's own support and one more");
}

}  // namespace

// The three matrix products are nearly all of the arithmetic, and go to the back end's library.
Tensor soft_assign(const Tensor& queries, const Tensor& supports, const SoftAssignArgs& args) {
  check(queries, supports, args);
  Graph& graph = queries.graph();
  const op::SoftAssignParams votes{queries.size(0),  supports.size(0), args.classes,
                                   args.temperature, args.smoothing,   args.first_own.value_or(-1)};
  std::vector<int32_t> members(votes.supports), starts(votes.classes + 1);
  std::iota(members.begin(), members.end(), 0);
  std::ranges::stable_sort(members, {}, [&](int32_t support) { return args.labels[support]; });
  for (const int32_t label : args.labels) ++starts[label + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  const Tensor unit_queries = l2_normalize(queries);
  const Tensor cosines = matmul(unit_queries, l2_normalize(supports), {.b = true});
  const Tensor p = graph.make(DType::f32, {votes.rows, votes.classes}), saved = graph.make(DType::f32, {votes.rows, 2});
  graph.emit(op::SoftAssign{votes, cosines, indices(graph, members), indices(graph, starts), p, saved});

  return graph.differentiable(p, {cosines}, [=, labels = args.labels](const Tensor& dp) {
    const Tensor dcosines = cosines.like();
    p.graph().emit(op::SoftAssignGrad{votes, dp, p, cosines, saved, indices(p.graph(), labels), dcosines});
    return std::vector{dcosines};
  });
}

Tensor sharpen(const Tensor& p, double temperature) {
  require(is_matrix(p) && temperature > 0, "sharpen", "fp32 [N, K] and a temperature above 0", {p});
  const Tensor q = p.like();
  p.graph().emit(op::Sharpen{p.size(0), p.size(1), temperature, p, q});

  return p.graph().differentiable(q, {p}, [=](const Tensor& dq) {
    const Tensor dp = p.like();
    p.graph().emit(op::SharpenGrad{p.size(0), p.size(1), temperature, dq, q, p, dp});
    return std::vector{dp};
  });
}

Tensor probability_cross_entropy(const Tensor& p, const Tensor& targets) {
  require(is_matrix(p) && is_matrix(targets) && p.shape() == targets.shape() && !targets.needs_gradient(),
          "probability_cross_entropy", "fp32 [N, K] twice, with the targets behind stop_gradient", {p, targets});
  const Tensor loss = p.graph().make(DType::f32, {p.size(0)});
  p.graph().emit(op::CrossEntropy{p.size(0), p.size(1), p, targets, loss});

  return p.graph().differentiable(loss, {p}, [=](const Tensor& dloss) {
    const Tensor dp = p.like();
    p.graph().emit(op::CrossEntropyGrad{p.size(0), p.size(1), dloss, p, targets, dp});
    return std::vector{dp};
  });
}

// Every rank has the same result and so the same gradient of it, which spares the backward pass a collective.
Tensor me_max(const Tensor& p, const Tensor& prior) {
  require(is_matrix(p), "me_max", "fp32 [N, K]", {p});
  require(!prior || (prior.dtype() == DType::f32 && prior.count() == p.size(1) && !prior.needs_gradient()), "me_max",
          "an fp32 prior [K] without a gradient", {p, prior});
  Graph& graph = p.graph();
  const int64_t rows = p.size(0), all_rows = rows * graph.ranks().count, classes = p.size(1);
  const Tensor totals = sum_over_ranks(sum(stop_gradient(p), 0)), y = graph.make(DType::f32, {});
  graph.emit(op::MeMax{all_rows, classes, totals, prior, y});

  return graph.differentiable(y, {p}, [=](const Tensor& dy) {
    const Tensor dp = p.like();
    p.graph().emit(op::MeMaxGrad{rows, all_rows, classes, dy, totals, prior, dp});
    return std::vector{dp};
  });
}

}  // namespace tacit
