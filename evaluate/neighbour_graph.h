// Each row's nearest other rows, by the cosine of their features.
#pragma once

#include <optional>

#include "evaluate/knn.h"

namespace tacit {

// The nearest first, and of equals the lower row. `Neighbour::index` is a row.
using NeighbourLists = std::vector<std::vector<Neighbour>>;

// In all of these the session has one rank, the rows' `indices` are their own numbers, and the same rows give the same
// lists.

// Every row is compared with every other. A list has `k` entries, or all the other rows.
NeighbourLists exact_neighbours(const Session& session, const Features& rows, int64_t k);

struct NeighbourGraph {
  NeighbourLists lists;
  std::optional<double>
      recall;  // Unless they are exact: the share of the true neighbours that the lists of a sample of rows hold.
};

// The device compares each row with those in its nearest few cells of a k-means, and FAISS walks on from there, as far
// as it takes for a recall of 97%, within a limit. The rows have length 1 or 0. Throws InputError if this build has no
// FAISS.
NeighbourGraph approximate_neighbours(const Session& session, const Features& rows, int64_t k, int threads,
                                      int64_t rows_per_cell = 1000);

// Exact while that is quick on the session's device, and beyond that approximate.
NeighbourGraph neighbour_graph(const Session& session, const Features& rows, int64_t k, int threads);

}  // namespace tacit
