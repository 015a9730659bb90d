// The network of dense correspondence for inference, with a copy of its weights.
#pragma once

#include <optional>

#include "models/geo_feature_net.h"
#include "run/session.h"

namespace tacit {

class PixelEncoder {
 public:
  // `weights` are named as in a checkpoint. Throws InputError for one that is missing or mis-shaped.
  PixelEncoder(const Session& session, GeoFeatureNet net, const NamedArrays& weights);

  // An image of any size -> unit vectors [height, width, features]. Throws InputError if it needs too much memory.
  std::vector<float> operator()(std::span<const uint8_t> rgb, ImageSize size);

 private:
  Tensor trace(Graph& graph, ImageSize size) const;

  const Session& session_;
  GeoFeatureNet net_;
  State state_;
  Parameters parameters_;
  ImageSize size_;  // That the program is for.
  std::optional<Graph> graph_;
  std::optional<Program> program_;
};

}  // namespace tacit
