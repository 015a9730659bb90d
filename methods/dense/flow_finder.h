// The flow between two images, by whichever kind of network is at hand. docs/matching.md has the steps.
#pragma once

#include "methods/dense/pixel_encoder.h"
#include "methods/dense/pyramid_flow.h"
#include "weights/frozen_encoder.h"

namespace tacit {

struct FlowOptions {
  Reach reach;
  bool raw = false;  // Each feature goes to its nearest, and nothing is checked or refined.
  ImageSize search;  // Raw matching shrinks larger maps to this, unless it is empty.
  int threads = 1;
};

struct FoundFlow : CheckedFlow {
  PyramidLevel images;  // With features to look at.
};

// The images come without features. The background's flow is 0. Both throw InputError if memory is short.
FoundFlow find_flow(PixelEncoder& encoder, Matcher& matcher, PyramidLevel images, const FlowOptions& options);
// A transformer's patches are matched, and colours then place each pixel within its patch.
FoundFlow find_flow(const Session& session, const FrozenEncoder& transformer, Matcher& matcher, PyramidLevel images,
                    const FlowOptions& options);

// With no network: the colours around each pixel stand in for a local network's features.
std::vector<float> flow_of_colours(PyramidLevel images);

}  // namespace tacit
