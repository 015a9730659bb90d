// Heads: the layers that follow a trunk. A head is a list of them, so that a checkpoint can say which it has.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/parameters.h"

namespace tacit {

struct HeadLayer {
  enum class Kind : uint8_t {
    linear,
    batch_norm,
    logits,  // A linear layer in fp32 at every precision.
  };
  Kind kind;
  std::string name;                 // Of its variables, within the network.
  int64_t width = 0;                // Of its output. Batch norm keeps its input's.
  bool relu = false;                // Follows it.
  std::optional<double> deviation;  // If given, the weights start normal with this, and the bias at zero.
  bool bare = false;                // A linear layer has no bias, and batch norm no gamma or beta.
  bool gelu = false;                // Follows it.
};

struct Head {
  // fp32 [N, F] -> fp32 [N, any], in the network's scope. Without layers it changes nothing.
  Tensor operator()(const Scope& network, const Tensor& features) const;
  // This head, and then that one.
  Head then(const Head& next) const;
  bool empty() const { return layers.empty(); }

  std::vector<HeadLayer> layers;
};

// Each takes `features` numbers to `width`.

// MoCo v1's.
Head linear_head(int64_t width);
// MoCo v2's: one hidden layer as wide as the features.
Head mlp_head(int64_t features, int64_t width);
// A hidden layer with batch norm, as wide as the features. PAWS's head starts with it, and fine-tuning may keep it.
Head hidden_layer(int64_t features);
// PAWS's: two such hidden layers.
Head projection_head(int64_t features, int64_t width);
// PAWS's optional second head, through a quarter of the width.
Head prediction_head(int64_t width);
// BYOL's and MoCo v3's: layers NAME.fc1 and so on, where each hidden one has batch norm and a ReLU.
struct MlpOptions {
  int64_t hidden, width;
  int hidden_layers = 1;
  bool biased = true;
  bool standardised = false;  // It ends in batch norm, without gamma or beta.
};
Head normalised_mlp(const std::string& name, const MlpOptions& options);
// DINO's, as far as its bottleneck: two hidden layers with GELU, and for a ResNet with batch norm too.
Head dino_head(int64_t hidden, int64_t bottleneck, bool normalised);
// For telling identities apart: a linear layer, and batch norm.
Head embedding_head(int64_t width);
Head classifier_head(int64_t classes, double deviation = 0.01);

// For weights that do not describe their model: the one of MoCo's and PAWS's heads that has its last layer among these
// tensors, which are named as in a checkpoint. Empty if none has.
Head projection_among(const NamedArrays& tensors);
Head prediction_among(const NamedArrays& tensors);

}  // namespace tacit
