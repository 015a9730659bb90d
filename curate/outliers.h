// Images that are unlike the rest.
#pragma once

#include "curate/looks.h"
#include "evaluate/neighbour_graph.h"

namespace tacit {

// The graph's lists are this long. Fewer than half as many strange images of one kind cannot vouch for each other.
constexpr int64_t curating_neighbours = 16;

// The mean of 1 - cosine to the farther half of a list. 0 for an empty one.
float reach_of(const std::vector<Neighbour>& list);

struct Oddness {
  float score;   // From 0 to 2, which is a blank image's.
  bool flagged;  // It lies beyond Tukey's fence, or is blank.
};
// By row. An image's own reach counts twice as much as its neighbours' mean.
std::vector<Oddness> find_outliers(const NeighbourLists& neighbours, const Looks& looks);

}  // namespace tacit
