// Each query's most similar rows of a bank. The device keeps the lists, and only they come back.
#pragma once

#include "engine/state.h"
#include "evaluate/cosines.h"

namespace tacit {

class Search {
 public:
  // By row. With them, a query lists only rows of its own label, and the rest are its rivals.
  struct Labels {
    std::vector<int32_t> queries, bank;
  };

  // Both sets of rows must outlive it.
  Search(const Session& session, const DeviceRows& queries, const DeviceRows& bank, int64_t k, Labels labels = {});

  // Each is [queries, k], nearest first, and of equals the lower row first.
  struct Lists {
    int64_t queries;
    std::vector<float> cosines;
    std::vector<int32_t> rows;    // -1 where a list has ended.
    std::vector<int32_t> rivals;  // With labels: those as near as this entry, and less near than the one before.
  };
  // For the block of queries that starts at `first`. The next starts `Lists::queries` later.
  Lists run(int64_t first);

 private:
  bool has_labels() const { return !labels_.queries.empty(); }
  op::ScoreBlock trace_scores(Graph& graph);

  Cosines cosines_;
  int64_t k_;
  Labels labels_;
  State state_;
  Graph select_graph_, count_graph_;
  std::optional<Program> select_, count_;
};

}  // namespace tacit
