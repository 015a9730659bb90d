// Two shots of a figure, made into a pair with all its labels.
#pragma once

#include <optional>

#include "data/pairs/pair.h"
#include "data/pairs/synthetic/geodesics.h"
#include "data/pairs/synthetic/look.h"
#include "data/pairs/synthetic/pose.h"
#include "data/pairs/synthetic/render.h"

namespace tacit::synthetic {

// What all pairs of one mesh share.
struct Figure {
  Figure(Body rest, int threads) : body(std::move(rest)), measurements(body), geodesics(body.mesh, threads) {}

  Body body;
  Measurements measurements;
  GeodesicTable geodesics;
};

struct Identity {
  Physique physique;
  Outfit outfit;
};
Identity draw_identity(Random& random);

struct Shot {
  Identity identity;
  Pose pose;
  Viewpoint viewpoint;
  Light light;
};
// From within 30 degrees of `azimuth`.
Shot draw_shot(const Identity& identity, float azimuth, Random& random);

// Nothing if an image is empty, or if the target shows less than `least_visible` of the source's foreground.
// `random` picks the keypoints and centres.
std::optional<Pair> render_pair(const Figure& figure, const Shot& source, const Shot& target, ImageSize size,
                                double least_visible, Random& random);

}  // namespace tacit::synthetic
