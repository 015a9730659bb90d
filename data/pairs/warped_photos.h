// Pairs with exact flow, made from single photographs. The target is a crop with pieces of other photographs pasted on
// it. The source shows each of those layers through a smooth warp of its own.
#pragma once

#include "data/dataset.h"
#include "data/pairs/pair.h"

namespace tacit {

struct WarpOptions {
  ImageSize size;
  int64_t count;
  uint64_t seed = 0;
  bool held_out = false;  // Draws from another random stream.
  bool relit = true;
  PixelFormat pixels;
};

// A photograph that cannot be read is passed over. A pair throws InputError if it finds none that can.
std::shared_ptr<const PairSet> warped_pairs(DatasetPtr photos, const WarpOptions& options);

}  // namespace tacit
