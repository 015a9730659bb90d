// The network of dense correspondence for inference, with a copy of its weights.
#pragma once

#include <optional>

#include "data/pairs/pair.h"
#include "models/geo_feature_net.h"
#include "run/model_spec.h"
#include "run/session.h"

namespace tacit {

class PixelEncoder {
 public:
  // `weights` are named as in a checkpoint. Throws InputError for one that is missing or mis-shaped.
  PixelEncoder(const Session& session, const ModelSpec& model, const NamedArrays& weights);

  // An image of any size -> unit vectors [height, width, features]. Throws InputError if it needs too much memory.
  std::vector<float> operator()(const PairSide& image, ImageSize size);

 private:
  Tensor trace(Graph& graph, ImageSize size) const;

  const Session& session_;
  GeoFeatureNet net_;
  PixelFormat format_;
  State state_;
  Parameters parameters_;
  ImageSize size_;  // That the program is for.
  std::optional<Graph> graph_;
  std::optional<Program> program_;
};

}  // namespace tacit
