// Inputs of a step that the host computes, such as random masks.
#pragma once

#include <functional>

#include "engine/graph.h"

namespace tacit {

// Adds an input to the graph, which `fill` writes on the host before each step. Steps count from 0.
using PerStep = std::function<Tensor(DType, Shape, std::function<void(int64_t step, Array& values)> fill)>;

}  // namespace tacit
