// A convolutional trunk as ONNX nodes.
#pragma once

#include "weights/onnx_nodes.h"
#include "weights/traced_trunk.h"

namespace tacit::onnx {

// Throws std::invalid_argument for an op that has no ONNX form here.
Nodes convnet_nodes(const TracedTrunk& trunk);

}  // namespace tacit::onnx
