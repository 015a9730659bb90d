// A network's features of a pool of images, conditioned without labels so that a few labels go further.
#pragma once

#include "evaluate/matrix.h"
#include "evaluate/neighbour_graph.h"

namespace tacit {

// Two linear maps are applied in turn. The first damps the strongest directions, as C classes need about C of them and
// none should drown the rest. The second damps those along which neighbours differ, as neighbours mostly share a class.
// Together they gain several points where there are many fine classes, as in Omniglot.
struct FeatureSpace {
  // `features` is [rows, F]. The session has one rank. Throws InputError if a feature is not finite.
  FeatureSpace(const Session& session, const Matrix& features, int64_t classes);

  int64_t classes;
  std::vector<float> mean;  // [F]
  Matrix map;               // [D, F]
  Matrix centred;           // [rows, D]: (features - mean) map^T, whose rows have a mean square length of 1.
  Matrix directions;        // [rows, D]: at length 1, for cosines.
  NeighbourLists neighbours;
};

}  // namespace tacit
