// Labels that the other images' labels speak against.
#pragma once

#include "evaluate/neighbour_graph.h"

namespace tacit {

struct LabelDoubt {
  int suggested = -1;  // The likeliest other class. -1 where there is no label, or no other image has it.
  float score = 0;     // How much likelier that is than the label, as a logarithm of odds.

  // Over four in five changed labels are, and under one in a hundred others.
  bool flagged() const { return suggested >= 0 && score > 8; }
};

// By row. Two judges hear each case without the image's own label: a linear discriminant, which weighs all directions,
// and its neighbours, who know a class of several kinds. The rows have length 1, and the session has one rank.
std::vector<LabelDoubt> doubt_labels(const Session& session, const Features& rows, const NeighbourLists& neighbours,
                                     const std::vector<int>& labels, int64_t classes);

}  // namespace tacit
