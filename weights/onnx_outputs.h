// What follows the trunk in an ONNX model: a run's head, and then its softmax, its vote or its embedding.
#pragma once

#include <optional>

#include "models/heads.h"
#include "weights/onnx_nodes.h"

namespace tacit::onnx {

// Each of the `k` voters that are nearest to an image gives its class exp(cosine / temperature), times that class's
// weight.
struct Vote {
  Array voters;             // fp32 [voters, D], each of length 1.
  std::vector<int> labels;  // [voters]
  std::vector<double> class_weights;
  int64_t k = 0;
  double temperature = 0;
};

struct ScoredOutputs {
  Head head;
  NamedArrays tensors;  // The head's, in fp32.

  bool embedding = false;  // The head's outputs are "embedding",
  bool mirror = false;     // or their mean over the image and its mirror image is.

  std::vector<std::string> classes;  // Of "probabilities". Without any there is no such output.
  std::optional<Vote> vote;          // Among the head's outputs. Otherwise those are logits.

  // Of all the model's outputs, in order.
  std::vector<std::string> names() const;
};

struct Network {
  struct Output {
    std::string name;
    int64_t width;
  };
  Nodes nodes;
  std::vector<Output> outputs;
};

// `trunk` gives `features` numbers. The new nodes hold their own constants, so that the initialisers are still the
// trunk alone, and the file can be imported as one.
Network with_outputs(Nodes trunk, int64_t features, const ScoredOutputs& scored);

}  // namespace tacit::onnx
