// From the files that `tacit match` is given to what the network sees, and from its flow back to their pixels.
#pragma once

#include <optional>

#include "data/pairs/pair.h"
#include "data/sources/image_list.h"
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

// `side` is "source" or "target". The network knows things at about the size that it was trained on.
// Pixels in `memory` take the place of that setting. Throws InputError.
MatchImage open_side(Settings& settings, const std::string& side, const ModelSpec& model,
                     const std::optional<BareImage>& memory);

// Between the files' own pixels. Each keeps its place within its block.
std::vector<float> flow_at_full_size(std::span<const float> flow, const MatchImage& source, const MatchImage& target);

}  // namespace tacit
