#include "evaluate/soft_vote.h"

#include <cmath>
#include <numeric>

#include "engine/ops.h"

namespace tacit {
namespace {

constexpr float silenced = -1e30F;  // Added to a cosine, it leaves no weight at any temperature.

}  // namespace

SoftVote::SoftVote(const Session& session, const DeviceRows& queries, const DeviceRows& bank,
                   std::vector<int32_t> labels, int64_t classes, double temperature)
    : cosines_(session, queries, bank, classes),
      labels_(std::move(labels)),
      classes_(classes),
      temperature_(temperature),
      program_(graph_, trace(), *session.backend, session.program) {}

// Each query's largest cosine in the block, [1, queries], and its votes with that as 1, [classes, queries].
std::vector<Tensor> SoftVote::trace() {
  const auto [queries, bank] = cosines_.trace(graph_);
  const int64_t rows = bank.size(0), columns = queries.size(0);
  const Tensor labels = graph_.input(DType::i32, {rows});
  const Tensor places = graph_.input(DType::f32, {rows, 1}), own_places = graph_.input(DType::f32, {1, columns});
  const Tensor padding = graph_.input(DType::f32, {rows, 1});

  const Tensor cosines = dot_products(bank, queries) + padding + silenced * equal(places, own_places);
  const Tensor largest = max(cosines, 0), weights = exp((cosines - largest) / temperature_);
  const Tensor votes = graph_.make(DType::f32, {classes_, columns});
  graph_.emit(op::ScatterAddRows{rows, columns, classes_, weights, labels, votes});
  return {largest, votes};
}

std::vector<double> SoftVote::run(int64_t first, const std::function<int64_t(int64_t)>& own_row) {
  const int64_t queries = cosines_.queries_from(first), rows = cosines_.bank_block, columns = cosines_.query_block;
  std::vector<int64_t> own_rows(columns, -1);
  for (int64_t q = 0; q < queries; ++q) own_rows[q] = own_row(first + q);
  const auto feeds = [&](int64_t first_row, int64_t count) {
    std::vector<int32_t> labels(labels_.begin() + first_row, labels_.begin() + first_row + count);
    std::vector<float> places(rows), own_places(columns), padding(count);
    labels.resize(rows);
    padding.resize(rows, silenced);
    std::iota(places.begin(), places.end(), 0.F);
    for (int64_t q = 0; q < columns; ++q) own_places[q] = static_cast<float>(own_rows[q] - first_row);
    return std::vector{Array::of({rows}, labels), Array::of({rows}, places), Array::of({columns}, own_places),
                       Array::of({rows}, padding)};
  };

  // In double precision, where no block's weight underflows at the temperatures that are allowed.
  std::vector<double> totals(queries * classes_);
  cosines_.sweep(program_, first, feeds, [&](const std::vector<Array>& outputs) {
    const std::vector<float> largest = outputs[0].values<float>(), votes = outputs[1].values<float>();
    for (int64_t q = 0; q < queries; ++q) {
      const double scale = std::exp((largest[q] - 1.) / temperature_);
      for (int64_t c = 0; c < classes_; ++c) totals[q * classes_ + c] += scale * votes[c * columns + q];
    }
  });
  return totals;
}

}  // namespace tacit
