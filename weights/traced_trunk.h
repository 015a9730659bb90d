// A trunk's inference graph with no weights behind it: it says which tensors the trunk has, and what it does with them.
#pragma once

#include "weights/model.h"

namespace tacit {

class TracedTrunk {
 public:
  // For one standardised image, the trace's only input.
  explicit TracedTrunk(const Model& model);

  const Trace& trace() const { return graph_.trace(); }
  // Named and laid out as in PyTorch, in the order of their first use: the weights, and then the statistics.
  std::vector<std::pair<std::string, Shape>> tensors() const;
  // Of a value of the trace that is one of those.
  std::string name_of(int value) const;

 private:
  SingleProcess world_;
  std::unique_ptr<Backend> backend_;
  State state_;
  Parameters parameters_;
  Graph graph_;
};

// Of the trunk's products in one forward pass, at the model's image size. A multiply-add counts as two.
double gflop_per_image(const Model& model);

}  // namespace tacit
