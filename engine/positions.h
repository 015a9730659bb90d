// Resizing a table of learnt positions to an image's grid of patches.
#pragma once

#include "engine/graph.h"

namespace tacit {

struct Grid {
  int64_t rows, columns;
  int64_t count() const { return rows * columns; }
  bool operator==(const Grid&) const = default;
};

// Three readings of "bicubic". They give different features, so weights must keep the one that they were published
// with.
enum class Resizing : uint8_t {
  offset,       // dino's, and dinov2's without registers: as `plain`, but scaled as if to 0.1 more patches.
  plain,        // transformers': four taps of the cubic with a = -0.75, clamped to the table.
  antialiased,  // timm's, and Pillow's: a = -0.5, widened when it shrinks, and normalised.
};

// fp32 [from.count(), D] -> [to.count(), D], both in row-major order of their grids.
Tensor resize_positions(const Tensor& table, Grid from, Grid to, Resizing rule);

}  // namespace tacit
