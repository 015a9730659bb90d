// Losses for a feature at every pixel. Those of HumanGPS (Tan et al. 2021) make the distance d(a, b) = 1 - a . b follow
// that along the surface. The contrastive one only asks that a pixel be told from all others.
#pragma once

#include <string_view>

#include "engine/parameters.h"

namespace tacit {

// This rank's B pairs. What both sides have comes as 2B rows, the sources first. Points are (x, y) in pixels.
// A loss is left out where its tensors are absent.
struct DenseBatch {
  Tensor images;  // [2B, H, W, bands]: 8-bit RGB, or fp32 levels

  Tensor matches;  // [B, H W, 2]: where each source pixel lies in the target,
  Tensor visible;  // [B, H W]: and 1 where it can be seen there.

  Tensor anchors;          // [B, T, 2] in the source.
  Tensor candidates;       // [B, 2 T, 2] in the target: each anchor's match, and then another point for each.
  Tensor triplet_weights;  // [B, T]

  Tensor triples;  // [2B, 3 T, 2]: T points, and then a first and a second partner for each.
  Tensor signs;    // [2B, T]: 1 where the first is the nearer along the surface, else -1; 0 where that is unknown.

  Tensor centres, geodesics;  // [2B, 4, 2] and [2B, H W, 4]: points, and their distances to this image's pixels.
  Tensor cross_centres;       // [2B, 4, 2]
  Tensor cross_geodesics;     // [2B, H W, 4]: from the other image's cross centres to this one's pixels.

  // From tensors that are named as the members are.
  static DenseBatch of(std::map<std::string, Tensor> named);
};

inline constexpr std::array<std::string_view, 5> dense_loss_names{"consistency", "triplet", "ordinal", "geodesic",
                                                                  "cross_geodesic"};

struct DenseOptions {
  std::array<double, 5> weights{0.3, 2, 2, 6, 4};  // In the names' order. At 0 a loss is not computed.
  std::vector<double> level_weights{1};            // Finest first.
};

// Images to the finest so many levels of a pyramid, each half the size of the one before.
using PyramidEncoder = std::function<std::vector<Tensor>(const Scope&, const Tensor& images, int levels)>;

// "loss", and then each that was computed, under its name and without its weight. Their means over ranks are the
// losses of the whole batch.
NamedTensors dense_losses(const PyramidEncoder& encoder, const Parameters& parameters, const DenseOptions& options,
                          const DenseBatch& batch);

struct ContrastBatch {
  Tensor images;   // As DenseBatch's.
  Tensor anchors;  // [B, T, 2] in the source.
  Tensor places;   // [B, T K, 2] in the target: for each anchor its match, and then K - 1 wrong places.
  Tensor weights;  // [B, T]

  static ContrastBatch of(std::map<std::string, Tensor> named);
};

// "loss": the cross-entropy of picking each anchor's match from its places, with logits of -|a - b|^2 / 2 temperature.
// "accuracy": the percentage for which it comes first. Their means over ranks are those of the whole batch.
NamedTensors contrastive_loss(const PyramidEncoder& encoder, const Parameters& parameters, double temperature,
                              const ContrastBatch& batch);

}  // namespace tacit
