// From pairs to the arrays that one step of dense training reads.
#pragma once

#include "data/pairs/pair.h"
#include "data/permutation.h"
#include "data/view.h"
#include "engine/array.h"
#include "engine/communicator.h"

namespace tacit {

// Keypoint i meets the keypoints 128 + order[i]. All pairs of a step share these orders.
struct Partners {
  static constexpr int64_t count = Geodesics::keypoint_count / 2;

  Partners(uint64_t seed, int64_t step);

  Permutation negative;       // Of a triplet.
  Permutation first, second;  // Of an ordinal triple.
};

// The members of DenseBatch, by name. Without `geodesics`, only those of its first two losses, for which the sources
// must still have keypoints and their matrix.
NamedArrays label_pairs(std::span<const Pair> pairs, const Partners& partners, bool geodesics);

// The members of ContrastBatch, by name, for pairs that stand in the whole batch from `first_row` on.
NamedArrays label_contrasts(std::span<const Pair> pairs, uint64_t seed, int64_t step, int64_t first_row);

struct PairStream {
  std::shared_ptr<const PairSet> pairs;
  int64_t batch;  // Over all ranks.
  uint64_t seed;
  bool geodesics;
  bool augment;                  // Changes each image's brightness, contrast and hue,
  std::optional<BandGain> gain;  // or where it has bands, their gains.
  bool contrasts = false;        // Labels for `contrastive_loss`, and not for `dense_losses`.

  // This rank's share of a step, from a new order in each epoch. Threads may call it at once. Throws InputError.
  NamedArrays at(int64_t step, Ranks ranks) const;
};

// Makes the background black, as the network always sees it.
void black_out(PairSide& side);

}  // namespace tacit
