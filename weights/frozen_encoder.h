// A network for inference, with a copy of its weights in which batch norm is folded into the convolutions.
#pragma once

#include "weights/model.h"

namespace tacit {

class FrozenEncoder {
 public:
  // What the trunk gives. Only a transformer has patches, and they go through no head.
  enum class Tokens : bool { pooled, patches };

  // `weights` are named as in a checkpoint. Throws InputError for one that is missing or mis-shaped.
  FrozenEncoder(Backend& backend, DType precision, Model model, Head head, const NamedArrays& weights,
                Tokens tokens = Tokens::pooled);

  const Model& model() const { return model_; }
  // Of one image's features: [F], or of its patches [rows, columns, F].
  const Shape& shape() const { return shape_; }
  // Views [N, H, W, bands] -> [N, shape...]
  Tensor operator()(const Tensor& images) const;
  // The trunk's features [N, F] -> [N, shape...]
  Tensor after_trunk(const Tensor& features) const;
  bool has_head() const { return !head_.empty(); }
  // Its pooled trunk, on the same weights.
  FrozenEncoder without_head() const;

 private:
  Model model_;
  Head head_;
  Tokens tokens_;
  Shape shape_;
  std::shared_ptr<State> state_;
  Parameters parameters_;
};

// What `parameters` must hold, once a network has been traced on them with `Mode::folded`.
NamedArrays folded_weights(const Parameters& parameters, const NamedArrays& weights);

}  // namespace tacit
