// What lies behind the public handles. In namespace v2, a plain name is the public type and `tacit::` the engine's.
#pragma once

#include "engine/communicator.h"
#include "engine/graph.h"
#include "tacit/method.h"

namespace tacit::v2 {

struct World::Impl {
  std::unique_ptr<Communicator> communicator;
};

struct Tensor::Impl {
  tacit::Tensor tensor;
  std::weak_ptr<const void> tracing;  // Expires when the loss that made it returns.
};

struct Access {
  using StepImpl = Step::Impl;

  static Communicator& communicator(const World& world);

  static Tensor wrap(tacit::Tensor tensor, std::weak_ptr<const void> tracing);
  // The result of an op on `operand`.
  static Tensor wrap(tacit::Tensor tensor, const Tensor& operand);
  // Both throw std::invalid_argument for a tensor whose loss has returned, and the second for one of another graph.
  static const tacit::Tensor& unwrap(const Tensor& tensor);
  static const tacit::Tensor& unwrap(const Tensor& tensor, const Graph& graph);

  static Step step(StepImpl& impl) { return Step(impl); }
};

}  // namespace tacit::v2
