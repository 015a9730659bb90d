#include "data/pairs/resized_pair.h"

#include "data/pairs/fields.h"

namespace tacit {
namespace {

void resize_side(PairSide& side, ImageSize from, ImageSize to) {
  side.rgb = resize_rgb({side.rgb.data(), from}, to);
  if (!side.levels.empty()) side.levels = resize_smoothly(std::move(side.levels), from, to);
  side.mask = resize_nearest(side.mask, from, to);
  Geodesics& geodesics = side.geodesics;
  for (std::vector<float>* maps : {&side.rest, &geodesics.maps, &geodesics.cross_maps}) {
    *maps = resize_nearest(*maps, from, to);
  }
  const auto pixel = [](float position, int before, int after) {
    return std::clamp(std::floor(rescaled(position, before, after) + 0.5F), 0.F, static_cast<float>(after - 1));
  };
  for (std::vector<float>* points : {&geodesics.keypoints, &geodesics.centres, &geodesics.cross_centres}) {
    for (auto point = points->begin(); point != points->end(); point += 2) {
      point[0] = pixel(point[0], from.width, to.width);
      point[1] = pixel(point[1], from.height, to.height);
    }
  }
}

// Neither the background's flow nor an unknown one is blended in.
void resize_flow(Pair& pair, ImageSize to) {
  std::vector<uint8_t> known(pair.size.pixels());
  for (size_t i = 0; i < known.size(); ++i) {
    known[i] = pair.source.mask[i] != 0 && is_known_flow(pair.flow[2 * i], pair.flow[2 * i + 1]) ? 1 : 0;
  }
  fill_background(pair.flow, known, pair.size);
  pair.flow = resize_bilinear(pair.flow, pair.size, to);
  known = resize_nearest(known, pair.size, to);
  const float across = static_cast<float>(to.width) / static_cast<float>(pair.size.width);
  const float down = static_cast<float>(to.height) / static_cast<float>(pair.size.height);
  for (size_t i = 0; i < known.size(); ++i) {
    pair.flow[2 * i] = known[i] != 0 ? pair.flow[2 * i] * across : unknown_flow;
    pair.flow[2 * i + 1] = known[i] != 0 ? pair.flow[2 * i + 1] * down : unknown_flow;
  }
  pair.visible = resize_nearest(pair.visible, pair.size, to);
}

}  // namespace

Pair resized(Pair pair, ImageSize to) {
  if (pair.size == to) return pair;
  resize_flow(pair, to);
  resize_side(pair.source, pair.size, to);
  resize_side(pair.target, pair.size, to);
  pair.size = to;
  return pair;
}

}  // namespace tacit
