// Ops with variables of their own, named and initialised as PyTorch's networks are.
#pragma once

#include <optional>

#include "engine/ops.h"
#include "engine/parameters.h"

namespace tacit {

// A layer's channels in a network `width` times as wide.
int64_t scaled_channels(int64_t channels, double width);

// Uniform, by Glorot and Bengio's rule: how TensorFlow starts its layers.
Initializer glorot(int64_t fan_in, int64_t fan_out);

struct ConvOptions {
  int64_t channels;
  int size, stride = 1;
  // With a bias, the layer starts as torch.nn.Conv2d does; without, from He's normal. Only batch norms may read what
  // the bias reaches: over a batch they cancel it, so its gradient is zero and is not computed.
  bool bias = false;
  std::optional<Initializer> start{};  // Of the filters, in place of those.
};
// Plus `residual`, if given.
Tensor conv(const Scope& scope, const Tensor& x, const ConvOptions& options, const Tensor& residual = {});

struct NormOptions {
  Tensor residual;
  bool relu = false;
  double momentum = 0.1;  // How far the running statistics move towards the batch's.
  bool affine = true;     // Otherwise it has no gamma or beta.
};
Tensor batch_norm(const Scope& scope, const Tensor& x, const NormOptions& options = {});

// A convolution and its batch norm. In a folded mode the pair declares just two variables, one after the other: the
// convolution's "weight", for the filters times k = gamma / sqrt(running variance + epsilon), and the norm's "bias",
// for beta + k * (the convolution's bias - running mean).
Tensor conv_norm(const Scope& conv_scope, const Scope& norm_scope, const Tensor& x, const ConvOptions& conv_options,
                 const NormOptions& norm_options = {});

struct LinearOptions {
  std::optional<Initializer> weight, bias;  // By default uniform, up to 1 / sqrt(in).
  bool fp32 = false;                        // Multiply in fp32, whatever the activations' precision.
  bool biased = true;
};
// [N, in] -> fp32 [N, features]
Tensor linear(const Scope& scope, const Tensor& x, int64_t features, const LinearOptions& options = {});

// Over the last axis of the fp32 `x`. The result has the type `dtype`.
Tensor layer_norm(const Scope& scope, const Tensor& x, double epsilon, DType dtype);

// A linear layer on tokens, at the activations' precision. Its bias is left for the next op to add as it reads.
struct Projection {
  Tensor product;  // [..., features]
  Tensor bias;     // fp32 [features]
};
Projection token_linear(const Scope& scope, const Tensor& x, int64_t features);

}  // namespace tacit
