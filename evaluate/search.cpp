#include "evaluate/search.h"

#include "engine/ops.h"

namespace tacit {
namespace {

// From `first` on, and filled up with zeros.
Array run_of(const std::vector<int32_t>& labels, int64_t first, int64_t count) {
  std::vector<int32_t> run(labels.begin() + first, labels.begin() + std::min(first + count, std::ssize(labels)));
  run.resize(count);
  return Array::of({count}, run);
}

}  // namespace

Search::Search(const Session& session, const DeviceRows& queries, const DeviceRows& bank, int64_t k, Labels labels)
    : cosines_(session, queries, bank, k), k_(k), labels_(std::move(labels)), state_(*session.backend) {
  VariableGroup &reals = state_.add("real", DType::f32), &integers = state_.add("integer", DType::i32);
  const auto list = [&](Graph& graph, VariableGroup& of, const std::string& name, double start = 0) {
    return graph.variable(of, of.declare(name, {cosines_.query_block, k}, Initializer::constant(start)));
  };
  select_graph_.emit(op::TopK{trace_scores(select_graph_), k, list(select_graph_, reals, "cosines"),
                              list(select_graph_, integers, "rows", -1)});
  select_.emplace(select_graph_, std::vector<Tensor>(), *session.backend, session.program);
  if (has_labels()) {
    count_graph_.emit(op::CountRivals{trace_scores(count_graph_), k, list(count_graph_, reals, "cosines"),
                                      list(count_graph_, integers, "rows", -1),
                                      list(count_graph_, integers, "rivals")});
    count_.emplace(count_graph_, std::vector<Tensor>(), *session.backend, session.program);
  }
  state_.write(state_.initial_values(0));
}

op::ScoreBlock Search::trace_scores(Graph& graph) {
  const auto [queries, bank] = cosines_.trace(graph);
  const auto labels = [&](int64_t count) { return has_labels() ? graph.input(DType::i32, {count}) : Tensor(); };
  return {queries.size(0),         bank.size(0),        dot_products(queries, bank), graph.input(DType::i32, {2}),
          labels(queries.size(0)), labels(bank.size(0))};
}

// Rivals are counted in a second sweep of the same products, as the list must be whole first.
Search::Lists Search::run(int64_t first) {
  const auto feeds = [&](int64_t first_row, int64_t count) {
    std::vector more{Array::of<int32_t>({2}, {static_cast<int32_t>(first_row), static_cast<int32_t>(count)})};
    if (!has_labels()) return more;
    more.push_back(run_of(labels_.queries, first, cosines_.query_block));
    more.push_back(run_of(labels_.bank, first_row, cosines_.bank_block));
    return more;
  };
  if (select_) cosines_.sweep(*select_, first, feeds);
  if (count_) cosines_.sweep(*count_, first, feeds);
  const NamedArrays lists = state_.read();
  return {cosines_.queries_from(first), lists.at("real.cosines").values<float>(),
          lists.at("integer.rows").values<int32_t>(),
          count_ ? lists.at("integer.rivals").values<int32_t>() : std::vector<int32_t>()};
}

}  // namespace tacit
