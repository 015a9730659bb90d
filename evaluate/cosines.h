// The similarities of queries to a bank, a block of each at a time, so that the whole matrix never exists. They stay on
// the device, where a program reduces each block.
#pragma once

#include "engine/state.h"
#include "evaluate/device_rows.h"

namespace tacit {

// All blocks have one shape, so equal features give equal cosines wherever they lie.
class Cosines {
 public:
  // Both sets of rows must outlive it. The caller keeps `kept_per_query` numbers for each query of a block.
  Cosines(const Session& session, const DeviceRows& queries, const DeviceRows& bank, int64_t kept_per_query);

  const int64_t query_block;  // The same on all ranks that have the same queries.
  const int64_t bank_block;

  // How many queries the block that starts at `first` has.
  int64_t queries_from(int64_t first) const { return std::min(query_block, queries_.rows() - first); }

  // Rows of length 1: [query_block, width] and [bank_block, width]. The bank's take a graph's first input.
  struct Block {
    Tensor queries, bank;
  };
  Block trace(Graph& graph);

  // The feeds of the program's further inputs, for `count` rows of the bank from `first` on.
  using MoreFeeds = std::function<std::vector<Array>(int64_t first, int64_t count)>;
  using TakeOutputs = std::function<void(const std::vector<Array>& outputs)>;
  // Runs the program on the block of queries at `first_query`, and each block of the bank in turn.
  void sweep(Program& program, int64_t first_query, const MoreFeeds& more, const TakeOutputs& take = {});

 private:
  Tensor unit_queries(Graph& graph);

  const DeviceRows &queries_, &bank_;
  State state_;  // A sweep's queries, which are normalised once.
  VariableGroup& kept_;
  Graph graph_;
  std::optional<Program> keep_queries_;
};

}  // namespace tacit
