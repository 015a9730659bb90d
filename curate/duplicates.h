// Groups of images that are copies of one picture, and each image's neighbours beyond its own group.
#pragma once

#include "curate/looks.h"
#include "evaluate/neighbour_graph.h"

namespace tacit {

struct Duplicates {
  // The rows have length 1, and the session has one rank.
  Duplicates(const Session& session, const Features& rows, const Looks& looks, int threads);

  // Rows. Each group has two or more, the best to keep first: that with the most pixels, and then the largest file.
  // The largest groups come first.
  std::vector<std::vector<int64_t>> groups;
  // By row:
  std::vector<int64_t> best;       // The first of its group, or itself.
  std::vector<Neighbour> nearest;  // Of all other rows. Its index is -1 for a lone image.
  NeighbourLists others;           // A copy is no witness that an image is ordinary, or rightly labelled.

  std::optional<double> recall;  // Of the graph, unless that is exact.
};

}  // namespace tacit
