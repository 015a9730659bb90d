// Spherical k-means: clusters of rows by their cosines. The device finds each row's nearest centre.
#pragma once

#include "evaluate/knn.h"

namespace tacit {

struct KMeansOptions {
  int64_t clusters;
  int rounds = 20;   // At most.
  int attempts = 1;  // From as many starts. The tightest clusters are kept.
  uint64_t seed = 0;
  std::vector<float> weights;  // For each row, or none.
  Features fixed;              // More centres, which never move. They follow the others.
};

// The centres are fitted to a sample, from the starts of greedy k-means++. The session has one rank. The rows have
// length 1 or 0, and are no fewer than the clusters. A centre has length 1, and may have no row.
Features k_means_centres(const Session& session, const Features& rows, const KMeansOptions& options);
// Each row's nearest of those.
std::vector<Neighbour> k_means(const Session& session, const Features& rows, const KMeansOptions& options);

// From that, the rows of each of the first so many clusters that has any, the largest first.
std::vector<std::vector<int64_t>> members_of_clusters(const std::vector<Neighbour>& centres, int64_t clusters);

}  // namespace tacit
