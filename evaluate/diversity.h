// How much a network's features differ from image to image, which needs no labels.
#pragma once

#include "evaluate/features.h"

namespace tacit {

// Of the features scaled to length 1, as the nearest-neighbour vote sees them.
struct Diversity {
  double spread = 0;          // Their root-mean-square distance from their mean: 0 if all are alike, and at most 1.
  double effective_rank = 0;  // exp(entropy of the principal components' shares of the variance).
  int64_t distinct = 0;       // Rows that repeat no earlier one.
};

// The work grows with the cube of the rows: give it a few hundred. Features that are not finite have none.
Diversity diversity_of(const Features& features);

// A fixed random choice of `count` images, in the data set's order, less any that are unreadable. A larger count
// includes a smaller one's choice. All ranks call it together.
DatasetPtr fixed_sample(const Session& session, const DatasetPtr& images, int64_t count);

}  // namespace tacit
