// A way of learning of your own: some views of each image, and a loss on their features.
#pragma once

#include "tacit/loader.h"
#include "tacit/tensor.h"

namespace tacit::v2 {

// The network and the batch, as a loss sees them. Rows are this rank's.
class TACIT_API Step {
 public:
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;

  int rank() const;
  // One of `Method::parameters`.
  double parameter(const std::string& name) const;

  // The trunk's pooled features of one view: [rows, features].
  Tensor features(int view);
  // Layers on [rows, width]. Calls with one name share their weights.
  Tensor linear(const std::string& name, const Tensor& x, int64_t width);
  Tensor batch_norm(const std::string& name, const Tensor& x);
  Tensor constant(const std::vector<int64_t>& shape, const std::vector<float>& values);
  // The mean over rows, for logits [rows, classes] and the batch's labels.
  Tensor cross_entropy(const Tensor& logits);

  // The same features and layers with the weights of the teacher, which have no gradient. It needs `Method::teacher`.
  Step& teacher();

  // Logs a scalar beside the loss.
  void report(const std::string& name, const Tensor& value);

 private:
  friend struct Access;
  struct Impl;
  explicit Step(Impl& impl) : impl_(impl) {}
  Impl& impl_;
};

// Its settings are those that all training commands share, the model's, such as "arch", and the optimiser's:
// - "optimizer" is sgd (the default), lars, adam or adamw (the default for a ViT).
// - "weight-decay" has a default for each of those. With "final-weight-decay" it moves there along a cosine.
// - "clip-norm" is the length to which a longer gradient is scaled. For a ViT it is 1 by default.
struct Method {
  std::string name = {};  // Letters, digits, dashes and underscores.
  // Returns a scalar, whose mean over the ranks is minimised. It is traced before the first step, and not called again.
  std::function<Tensor(Step&)> loss = {};
  std::vector<View> views = {View(), View()};
  // More settings, with their defaults. A checkpoint records them, and refuses to resume with other values.
  std::map<std::string, double> parameters = {};
  // Other defaults for any of its settings, as in {{"optimizer", "adamw"}, {"lr", "1e-3"}}.
  Settings defaults = {};
  // Keeps an exponential moving average of the weights, for `Step::teacher`. Its momentum rises along a cosine from
  // "teacher-momentum" (0.99) to "final-teacher-momentum" (1).
  bool teacher = false;
  // The loss of a network that knows nothing, for a batch over all ranks. The verdict needs it to tell learning.
  std::function<double(int64_t batch)> chance_loss = {};
};

}  // namespace tacit::v2
