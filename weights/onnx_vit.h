// A Vision Transformer as ONNX nodes.
#pragma once

#include "data/image.h"
#include "models/vit.h"
#include "weights/onnx_nodes.h"

namespace tacit::onnx {

// `positions` is its "pos_embed". They are resized here, once, as runtimes each read "bicubic" in their own way.
Nodes vit_nodes(const Vit& vit, ImageSize image, const Array& positions);

}  // namespace tacit::onnx
