// From a feature for every pixel to a flow, by nearest-neighbour search, and how far a flow is from the truth.
#pragma once

#include <map>

#include "data/pairs/fields.h"
#include "engine/program.h"

namespace tacit {

// Borrows its memory.
struct FeatureMap {
  ImageSize size;
  std::span<const float> values;  // [height, width, channels]
  std::span<const uint8_t> mask;  // [height, width]: not 0 for foreground. Empty: all is foreground.

  int64_t channels() const { return std::ssize(values) / size.pixels(); }
  bool is_foreground(int64_t pixel) const { return mask.empty() || mask[pixel] != 0; }
};

// An image, and its features at the same size.
struct MatchSide {
  std::span<const uint8_t> rgb;  // [height, width, 3]
  FeatureMap features;
};

// How far a match may lie from its pixel, in the pixels of two images of which the maps may be smaller copies.
struct Reach {
  float radius = INFINITY;
  ImageSize source, target;

  bool is_limited() const { return std::isfinite(radius); }
  Reach reversed() const { return {radius, target, source}; }
  // The first and last column that it allows in a row of the map `to`, for the pixel (x, y) of the map `from`. They may
  // lie outside the map, and are in the wrong order if there is none. A coarse pixel counts if any of it may be
  // reached.
  std::array<int, 2> columns(int x, int y, ImageSize from, int row, ImageSize to) const;
};

// Pixels, counted row by row.
struct Match {
  int32_t source, target;
};

// Searches a block of each image's pixels at a time, so that the pixel-by-pixel matrix never exists.
// Keep one for many pairs: it keeps its programs.
class Matcher {
 public:
  explicit Matcher(Backend& backend, const ProgramOptions& options = {});
  ~Matcher();

  // [source height, source width, 2]: from each foreground pixel of the source to the foreground pixel of the target
  // with the largest dot product; 0 on the background. The two may differ in size. A map larger than `search` is
  // first shrunk to it, and the flow is enlarged again. An empty `search` means the maps' own sizes.
  std::vector<float> flow(const FeatureMap& source, const FeatureMap& target, ImageSize search = {});
  // The same as a list, at the maps' own sizes. Empty if either foreground is.
  std::vector<Match> matches(const FeatureMap& source, const FeatureMap& target);

 private:
  class Search;

  Backend* backend_;
  ProgramOptions options_;
  std::map<int64_t, std::unique_ptr<Search>> searches_;  // By channels.
};

// As `Matcher::flow`, among the pixels within reach, on the host. A pixel with none gets 0.
std::vector<float> flow_within(const Reach& reach, const FeatureMap& source, const FeatureMap& target);

// Moves each match of a flow in whole pixels by up to half a pixel along each axis, to the top of the parabola through
// the products there and on either side.
void interpolate_peaks(std::span<float> flow, const FeatureMap& source, const FeatureMap& target);

// The mean length of (flow - true flow), in pixels. NaN where there is no such pixel.
struct EndPointError {
  double visible = 0;  // Over the source's pixels that both images show.
  double all = 0;      // Over the source's foreground, wherever the true flow is known.
};
EndPointError end_point_error(const Pair& pair, std::span<const float> flow);

// The mean over pairs, each of which weighs the same. A NaN is left out.
class MeanEndPointError {
 public:
  void add(const EndPointError& error);
  EndPointError mean() const;

 private:
  EndPointError sum_, count_;
};

// ---- Flows to compare a network with ----

std::vector<float> zero_flow(const Pair& pair);
// Matches the colours around each pixel.
std::vector<float> patch_flow(Matcher& matcher, const Pair& pair, ImageSize search = {});
// Matches true places on the unposed mesh: the error that is left to perfect features. Only for pairs with `rest`.
std::vector<float> rest_flow(Matcher& matcher, const Pair& pair, ImageSize search = {});

}  // namespace tacit
