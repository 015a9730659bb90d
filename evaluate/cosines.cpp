#include "evaluate/cosines.h"

#include <algorithm>

#include "engine/ops.h"

namespace tacit {
namespace {

// Equal blocks of about `most` rows or fewer, so that the last is hardly padded. The CPU's product wants 32 at a time.
int64_t even_block(const Session& session, int64_t rows, int64_t most) {
  const int64_t multiple = session.backend->asynchronous() ? 8 : 32;
  return rows == 0 ? 1 : round_up(ceil_div(rows, ceil_div(rows, std::max<int64_t>(most, 1))), multiple);
}

// A block of cosines stays in a CPU's last cache, or keeps a GPU busy for milliseconds.
int64_t most_queries(int64_t kept_per_query) {
  constexpr int64_t most_kept = 1 << 22;
  return std::min<int64_t>(2048, most_kept / kept_per_query);
}

// A GPU may have little memory left beside a training step. A reduction may hold several arrays like the block.
int64_t most_bank_rows(const Session& session, int64_t queries, int64_t width) {
  if (!session.backend->asynchronous()) return 2048;
  const auto fitting = static_cast<int64_t>(session.spare_bytes() / sizeof(float)) / (8 * (queries + width));
  return std::clamp<int64_t>(fitting, 256, 16384);
}

}  // namespace

Cosines::Cosines(const Session& session, const DeviceRows& queries, const DeviceRows& bank, int64_t kept_per_query)
    : query_block(even_block(session, queries.rows(), most_queries(kept_per_query))),
      bank_block(even_block(session, bank.rows(), most_bank_rows(session, query_block, bank.width()))),
      queries_(queries),
      bank_(bank),
      state_(*session.backend),
      kept_(state_.add("kept", DType::f32)) {
  assign(unit_queries(graph_), l2_normalize(queries.trace(graph_, query_block)));
  keep_queries_.emplace(graph_, std::vector<Tensor>(), *session.backend, session.program);
  state_.write(state_.initial_values(0));
}

Tensor Cosines::unit_queries(Graph& graph) {
  return graph.variable(kept_, kept_.declare("queries", {query_block, queries_.width()}, Initializer::constant(0)));
}

Cosines::Block Cosines::trace(Graph& graph) {
  return {unit_queries(graph), l2_normalize(bank_.trace(graph, bank_block))};
}

void Cosines::sweep(Program& program, int64_t first_query, const MoreFeeds& more, const TakeOutputs& take) {
  const auto collect = [&] {
    const std::vector<Array>& outputs = program.collect();
    if (take) take(outputs);
  };
  keep_queries_->run({queries_.select_run(first_query, query_block)});
  for (int64_t first = 0; first < bank_.rows(); first += bank_block) {
    const Array bank = bank_.select_run(first, bank_block);
    const std::vector<Array> rest = more(first, std::min(bank_block, bank_.rows() - first));
    std::vector<Feed> feeds{bank};
    feeds.insert(feeds.end(), rest.begin(), rest.end());
    program.launch(feeds);
    if (program.in_flight() == 2) collect();
  }
  if (program.in_flight() > 0) collect();
}

}  // namespace tacit
