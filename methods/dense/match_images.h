// From the files that `tacit match` is given to what the network sees, and from its flow back to their pixels.
#pragma once

#include <optional>

#include "data/pairs/pair.h"
#include "data/sources/image_list.h"
#include "run/settings.h"

namespace tacit {

// An image file as the network is shown it.
struct MatchImage : PairSide {
  ImageSize whole;  // In the file.
  int shrink = 1;
  ImageSize size;
};

// `side` is "source" or "target". The network knows things at about the size that it was trained on.
// Pixels in `memory` take the place of that setting. Throws InputError.
MatchImage open_side(Settings& settings, const std::string& side, ImageSize trained,
                     const std::optional<BareImage>& memory);

// Between the files' own pixels. Each keeps its place within its block.
std::vector<float> flow_at_full_size(std::span<const float> flow, const MatchImage& source, const MatchImage& target);

}  // namespace tacit
