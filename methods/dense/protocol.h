// Scores a feature for every pixel by the flow that it gives on held-out pairs.
#pragma once

#include "methods/dense/match_picture.h"
#include "methods/dense/pixel_encoder.h"

namespace tacit {

// All ranks call the functions that take a session together. They throw InputError on all, for a bad pair.
struct PairProtocol {
  struct Set {
    std::string name;
    std::shared_ptr<const PairSet> pairs;
    int64_t count = pairs->size();  // The first so many are used.
  };

  std::vector<Set> sets;
  ImageSize search;
  // The pairs are matched as `tacit match` does it. Otherwise by nearest neighbours alone, as HumanGPS is scored.
  bool local = false;

  int64_t size() const;
  // "aepe" over the visible pixels and "aepe_all" over the foreground; with several sets, "aepe_NAME" for each.
  Scores score(const Session& session, PixelEncoder& encoder) const;
  // "aepe_zero_flow", "aepe_patches" and, for rendered pairs, "aepe_floor"; with several sets, for each too.
  Scores baselines(const Session& session) const;
  // Of the first two pairs of each set, by name: 8-bit [height, width, 3].
  NamedArrays pictures(const Session& session, PixelEncoder& encoder) const;
};

}  // namespace tacit
