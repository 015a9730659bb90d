// One convolution pass as a cuDNN graph: the engines that may run it, and their execution plans.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/conv_staging.h"
#include "engine/cuda/cudnn_descriptor.h"

namespace tacit::cuda {

struct ConvProblem {
  Pass pass;
  DType dtype;        // Of x, w and y.
  op::Window window;  // With `pad` on all four sides.
  int64_t filters;
  bool tf32;

  std::string name() const;
  size_t x_bytes() const;
  size_t w_bytes() const;
  size_t y_bytes() const;
};

class ConvGraph;

// A kernel with its tile sizes and other knobs set.
struct Engine {
  std::string name;  // Such as "engine 36 2=3 14=0": its index, then each knob and its value.
  int64_t index;
  bool tensor_cores;
  Descriptor config;
  std::shared_ptr<const ConvGraph> graph;  // Which `config` may point into.
};

// The engines that repeat exactly and sum in fp32, likeliest to be fast first. `fallback` asks for
// cuDNN's second list, of slower engines that take more shapes.
std::vector<Engine> find_engines(cudnnHandle_t handle, const ConvProblem& problem, bool fallback);

class ConvPlan {
 public:
  // Nothing, if the engine turns out not to support its problem.
  static std::optional<ConvPlan> build(cudnnHandle_t handle, Engine engine);

  const std::string& engine_name() const { return engine_.name; }
  // A message for the user, with the engine, its problem and the way round it.
  std::string blame(std::string_view failure) const;
  size_t workspace_bytes() const { return workspace_bytes_; }

  // Both enqueue the pass on the handle's stream. An engine may accept a problem and still refuse to run it.
  void run(void* x, void* w, void* y, void* workspace) const;
  cudnnStatus_t try_run(void* x, void* w, void* y, void* workspace) const;

 private:
  ConvPlan(cudnnHandle_t handle, Engine engine, Descriptor plan);

  cudnnHandle_t handle_;
  Engine engine_;
  Descriptor plan_;
  size_t workspace_bytes_;
};

}  // namespace tacit::cuda
