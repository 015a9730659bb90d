// Tensor cores read channels in packs of 8, and not every engine takes uneven padding. A tensor that
// does not suit is staged: cuDNN works on a copy in scratch, with the zeros written out.
//
// Padding a stem's 3 channels to 8 would waste most of the arithmetic, so a strided stem is folded
// instead: each stride x stride block of pixels becomes one pixel. ResNet's 7 x 7 x 3 at stride 2
// becomes 4 x 4 x 16 at stride 1, which is 256 products an output against 392, on half the bytes.
// A Vision Transformer's patches become one pixel each, which makes their embedding a plain matrix product.
#pragma once

#include <array>

#include "engine/op.h"
#include "kernels/ops/fold.h"

namespace tacit {

enum class Pass : uint8_t { forward, data_gradient, weight_gradient };

// A convolution op in the terms that its three passes share: they relate x, w and y, and each writes one of them.
struct ConvRoles {
  Pass pass;
  op::Window window;
  int64_t filters;
  std::array<Operand, 3> tensors;
  size_t written;
};
ConvRoles roles_of(const Op& any);

// What cuDNN is given, and how x, w and y become its tensors.
struct ConvStaging {
  explicit ConvStaging(const Op& op);

  // Also for its type alone, as cuDNN has no engine that mixes them.
  bool is_copied(size_t tensor) const { return !folds[tensor].is_identity() || roles.tensors[tensor].dtype != dtype; }

  ConvRoles roles;
  DType dtype;
  op::Window window;  // With `pad` on all four sides.
  int64_t filters;
  std::array<Fold, 3> folds;
};

}  // namespace tacit
