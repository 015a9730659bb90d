// Whole matrix products on all threads, in blocks for a Multiplier. Linear layers and convolutions are made of these.
// No result depends on the number of threads. Ask for scratch and run under the same thread count.
#pragma once

#include <optional>

#include "kernels/cpu/matrix.h"
#include "kernels/cpu/multiplier.h"
#include "kernels/cpu/result.h"

namespace tacit::cpu {

// Weights [inputs, outputs] are packed as blocks of inputs, each of which is one B.
int64_t packed_words(const Multiplier& multiplier, int64_t inputs, int64_t outputs);
void pack_weights(const Multiplier& multiplier, const Factor& weights, int64_t inputs, int64_t outputs, Word* packed);

// y = x w, for many rows of x and packed weights.
struct LayerProduct {
  const Multiplier& multiplier;
  Matrix x;
  const Word* weights;
  int64_t outputs;
  Result y;
  // [2, outputs]: the mean and biased variance of each column of x w.
  std::optional<float*> moments = {};

  size_t scratch_bytes() const;
  void run(void* scratch) const;
};

// y = a' b in fp32: a long sum over the rows of both, as in the gradient of a layer's weights.
struct OuterProducts {
  const Multiplier& multiplier;
  Matrix a, b;
  float* y;  // [a.columns, b.columns]

  size_t scratch_bytes() const;
  void run(void* scratch) const;
};

}  // namespace tacit::cpu
