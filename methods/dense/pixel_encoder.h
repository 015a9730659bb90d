// The networks of dense correspondence for inference, with a copy of their weights.
#pragma once

#include <optional>

#include "data/pairs/pair.h"
#include "objectives/dense.h"
#include "run/model_spec.h"
#include "run/session.h"

namespace tacit {

// Whether it is a LocalFeatureNet, and not HumanGPS's.
bool is_local_network(const ModelSpec& model);
// Of a model whose output is pixels. A local network has one level.
PyramidEncoder pixel_network(const ModelSpec& model);

// A network for one image of one size.
class ImageProgram {
 public:
  // Throws InputError if it needs too much memory.
  ImageProgram(const Session& session, ImageSize size, const PixelFormat& format,
               const std::function<Tensor(const Tensor& images)>& network);

  std::vector<float> operator()(const PairSide& image);

 private:
  Graph graph_;
  Program program_;
};

class PixelEncoder {
 public:
  // `weights` are named as in a checkpoint. Throws InputError for one that is missing or mis-shaped.
  PixelEncoder(const Session& session, const ModelSpec& model, const NamedArrays& weights);

  bool is_local() const { return is_local_network(model_); }
  // An image of any size -> unit vectors [height, width, features]. Throws InputError if it needs too much memory.
  std::vector<float> operator()(const PairSide& image, ImageSize size);

 private:
  Tensor trace(const Tensor& images) const;

  const Session& session_;
  ModelSpec model_;
  State state_;
  Parameters parameters_;
  ImageSize size_;  // That the program is for.
  std::optional<ImageProgram> program_;
};

}  // namespace tacit
