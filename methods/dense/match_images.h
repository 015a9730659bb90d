// From the files that `tacit match` is given to what the network sees, and from its flow back to their pixels.
#pragma once

#include <optional>

#include "data/sources/image_list.h"
#include "methods/dense/pyramid_flow.h"
#include "run/checkpoint.h"
#include "run/observer.h"

namespace tacit {

// An image file as the network is shown it.
struct MatchImage : PairSide {
  ImageSize whole;  // In the file.
  int shrink = 1;
  ImageSize size;
};

// Makes the run read both images alike. Throws InputError.
void fit_to_sides(Checkpoint& run, Settings& settings, const std::optional<BareImage>& source,
                  const std::optional<BareImage>& target, Observer& observer);

// The source and the target. Pixels in memory take the place of those settings. Throws InputError.
std::array<MatchImage, 2> open_sides(Settings& settings, const ModelSpec& model, const std::optional<BareImage>& source,
                                     const std::optional<BareImage>& target);

// Between the files' own pixels, and no longer than `radius`. Each pixel keeps its place within its block.
CheckedFlow flow_at_full_size(const CheckedFlow& found, const MatchImage& source, const MatchImage& target,
                              float radius);

}  // namespace tacit
