// t-SNE (van der Maaten and Hinton 2008): a place in the plane for each point, near those of its neighbours.
#pragma once

#include <array>

#include "evaluate/knn.h"

namespace tacit {

using Place = std::array<float, 2>;

// How many neighbours of each point to give `tsne`.
int64_t tsne_neighbours(int64_t points);

// neighbours[i] are those of point i, without itself and nearest first. The places fill the unit square, and are a
// function of the input. Each round visits all pairs, which suits up to a few thousand points.
std::vector<Place> tsne(const std::vector<std::vector<Neighbour>>& neighbours);

}  // namespace tacit
