// A network's variables, and the scope through which its layers name them.
#pragma once

#include "engine/graph.h"
#include "engine/state.h"

namespace tacit {

// Layers declare their variables when they are first traced, and share them by name afterwards.
struct Parameters {
  const State* state;         // That holds the groups.
  VariableGroup* weights;     // fp32: what the optimiser trains.
  VariableGroup* copy;        // The weights at the activations' precision; null for fp32.
  VariableGroup* statistics;  // Batch norm's running values; null for a moving average.
  DType precision;
  bool trainable = true;

  // The statistics go by `name` too, unless they are given another.
  Parameters(State& state, const std::string& name, DType precision, const std::string& statistics_name = "");
  // For an exponential moving average (EMA) of these weights. It starts equal to them, and receives no gradient.
  Parameters ema(State& state, const std::string& name) const;
};

struct Mode {
  // What batch norm normalises by in training. Its gamma and beta train under all three.
  enum class Statistics : uint8_t {
    tracked,    // The batch's, which the running ones follow.
    untracked,  // The batch's, and the running ones stay.
    frozen,     // The running ones.
  };

  bool training = true;  // Otherwise batch norm uses its running statistics, and nothing has a gradient.
  int bn_groups = 1;
  Statistics statistics = Statistics::tracked;
  bool folded = false;  // For inference: `conv_norm` finds its batch norm folded into its convolution.

  // Stochastic depth in training, for a trunk that has it. The rate rises over the blocks, from 0 to `rate`.
  struct DropPath {
    double rate = 0;
    Tensor draws;  // fp32 [this rank's images, Trunk::branches], uniform in [0, 1)
  };
  DropPath drop_path{};

  bool batch_statistics() const { return training && statistics != Statistics::frozen; }
  bool tracks_statistics() const { return training && statistics == Statistics::tracked; }
};

class Scope {
 public:
  Scope(Graph& graph, const Parameters& parameters, Mode mode)
      : graph_(&graph), parameters_(parameters), mode_(std::move(mode)) {}

  // scope / "layer1" / 0 / "conv1" names its variables "layer1.0.conv1.*".
  Scope operator/(const std::string& name) const;
  Scope operator/(int index) const { return *this / std::to_string(index); }

  // Variables below the result belong to this stage of a trunk.
  Scope in_stage(int stage) const;
  // Below the result, batch norm uses its running statistics even in training.
  Scope with_frozen_statistics() const;

  const Mode& mode() const { return mode_; }
  DType precision() const { return parameters_.precision; }

  // Trained, and read as fp32: scales, biases, and matrices that need the precision.
  Tensor parameter(const std::string& name, const Shape& shape, Initializer initializer,
                   Variable::Role role = Variable::Role::bias) const;
  // Trained in fp32, and read at the activations' precision: filters and matrices.
  Tensor weight(const std::string& name, const Shape& shape, Initializer initializer) const;
  // Not trained. Absent in a moving average.
  Tensor statistic(const std::string& name, const Shape& shape, Initializer initializer) const;

 private:
  Tensor trained(VariableGroup& group, const std::string& name, const Shape& shape, Initializer initializer,
                 Variable::Role role) const;

  Graph* graph_;
  Parameters parameters_;
  Mode mode_;
  std::string prefix_;
  std::optional<int> stage_;
};

// In the order to show them.
using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

// 8-bit images [N, H, W, 3] to features [N, F].
using Encoder = std::function<Tensor(const Scope&, const Tensor& images)>;

}  // namespace tacit
