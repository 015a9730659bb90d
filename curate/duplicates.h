// Groups of images that are copies of one picture. Features name the candidates, and pixels decide.
#pragma once

#include "curate/looks.h"
#include "evaluate/neighbour_graph.h"

namespace tacit {

// Rows. Each group has two or more, the best to keep first: that with the most pixels, and then the largest file.
// The largest groups come first.
using DuplicateGroups = std::vector<std::vector<int64_t>>;

DuplicateGroups find_duplicates(const NeighbourLists& neighbours, const Looks& looks, int threads, Observer& observer);

// A copy is no witness that an image is ordinary, or rightly labelled. A list of nothing but copies stays as it is.
NeighbourLists without_copies(NeighbourLists neighbours, const DuplicateGroups& groups);

}  // namespace tacit
